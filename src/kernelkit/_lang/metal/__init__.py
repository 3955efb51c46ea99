"""Metal source: what it declares, its translation to CUDA C++, and the text that Apple's compiler gets."""
