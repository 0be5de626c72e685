// Both of Where's passes in one launch, for small dense inputs. It writes as many rows as fit.
// variants: ELEMENT=b8,b16,b32,b64,c64,c128
#include "dense.cuh"
#include "table.cuh"

struct SelectAndWrite {
  SelectDense select;
  u64 counts;  // the address of a word for each span: the launch's epoch, and below it a count
  u64 epoch;
  Table<u32> table;
};

constexpr u32 COUNT_BITS = 20;

KERNEL(4, SelectAndWrite) {
  __shared__ SpanBits shared;
  const Counting& counting = args.select.counting;
  const Scratch& scratch = counting.scratch;
  // A block waits only for those before it, which the card starts first.
  u32 index = blockIdx.x;
  u32 lead = test_dense<ELEMENT, 4>(args.select, index, shared);
  __syncthreads();
  Span span = shared.seal(scratch, index, lead);

  volatile u64* counts = at<volatile u64>(args.counts);
  if (threadIdx.x == 0 && index + 1 < scratch.spans) counts[index] = args.epoch << COUNT_BITS | span.count;
  shared.save(scratch, index, span);
  if (index > 0) {
    u32 before = 0;
    for (u32 other = threadIdx.x; other < index; other += THREADS) {
      u64 word;
      do word = counts[other] ^ args.epoch << COUNT_BITS;
      while (word >> COUNT_BITS);
      before += word;
    }
    span.first_hit = sum_over_warps(warp_scan(before), shared.warp_sums).total;
  }
  if (threadIdx.x == 0) {
    u64 end = span.first_hit + span.count;
    if (index + 1 == scratch.spans) counting.notice.send(scratch, end);
    if (index == 0) at<u64>(scratch.starts)[0] = 0;
    at<u64>(scratch.starts)[index + 1] = end;
  }
  for_each_batch(span, args.table.rows, 0, 0, false, [&](const Batch& batch) { args.table.write_batch(batch, args.table.column_stride); });
}
