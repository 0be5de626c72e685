// Where's first pass over dense elements.
// variants: ELEMENT=b8,b16,b32,b64,c64,c128
#include "dense.cuh"

KERNEL(SelectDense) {
  __shared__ SpanBits shared;
  finish_span(args.counting, shared, test_dense<ELEMENT>(args, blockIdx.x, shared));
}
