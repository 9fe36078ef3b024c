"""The Triton kernels: one program for each sentence, with the tables and the steps of those in `cpu`.

Loops over tiles make them independent of the length. Threads pass values through the tables, so a barrier stands
between a store and any other thread's access to the same place. Loops are ``while``, which Triton's interpreter needs.
"""
