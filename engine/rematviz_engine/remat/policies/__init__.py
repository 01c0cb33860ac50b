"""One module for each algorithm of LLVM's, and for each way to replay a compiler."""
