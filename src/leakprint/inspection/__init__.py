"""Looks inside a mechanism: records its noise on one input, and replays it on a neighbour.

The method is randomness alignment, as in "LightDP: Towards Automating Differential Privacy Proofs", but
measured on pairs of runs. If moving the noise makes input B give the output of input A, the least such move
bounds the privacy loss. If no move does, data reach the output unprotected. Nothing here enters a bet.

`sources` intercepts draws; a `trace` records them, and a `carrier` follows them to where they are read.
`coupling` replays a pair, `shifts` and `probing` solve for the least move, and `losses` composes it.
`judging` discounts what a correct mechanism could also do. `search` proposes the pairs, `examining` takes
each through all that, and `inspector` is the way in.
"""
