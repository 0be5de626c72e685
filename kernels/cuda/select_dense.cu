// Where's first pass over dense elements.
// variants: ELEMENT=b8,b16,b32,b64,c64,c128
#include "dense.cuh"

KERNEL(4, SelectDense) {
  __shared__ SpanBits shared;
  finish_span(args.counting, shared, test_dense<ELEMENT, 8>(args, blockIdx.x, shared));
}
