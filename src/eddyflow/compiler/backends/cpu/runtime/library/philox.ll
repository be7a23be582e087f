; Philox4x32-10, eight blocks at a time. Each word is kept in the low half of a 64-bit lane.

define void @ef_philox(ptr %out, i64 %seed, i64 %seed2, i64 %offset, i64 %batches) {
entry:
  %lanes = insertelement <8 x i64> poison, i64 %offset, i64 0
  %offsets = shufflevector <8 x i64> %lanes, <8 x i64> poison, <8 x i32> zeroinitializer
  %firsts = add <8 x i64> %offsets, <i64 0, i64 1, i64 2, i64 3, i64 4, i64 5, i64 6, i64 7>
  %seed_lane = insertelement <8 x i64> poison, i64 %seed, i64 0
  %keys = shufflevector <8 x i64> %seed_lane, <8 x i64> poison, <8 x i32> zeroinitializer
  %high_keys = lshr <8 x i64> %keys, splat (i64 32)
  %seed2_lane = insertelement <8 x i64> poison, i64 %seed2, i64 0
  %uppers = shufflevector <8 x i64> %seed2_lane, <8 x i64> poison, <8 x i32> zeroinitializer
  %high_uppers = lshr <8 x i64> %uppers, splat (i64 32)
  br label %test
test:
  %batch = phi i64 [0, %entry], [%next_batch, %write]
  %counters = phi <8 x i64> [%firsts, %entry], [%next_counters, %write]
  %high_counters = lshr <8 x i64> %counters, splat (i64 32)
  %more = icmp slt i64 %batch, %batches
  br i1 %more, label %round, label %done
round:
  %number = phi i32 [0, %test], [%next_number, %round]
  %a = phi <8 x i64> [%counters, %test], [%next_a, %round]
  %b = phi <8 x i64> [%high_counters, %test], [%second, %round]
  %c = phi <8 x i64> [%uppers, %test], [%next_c, %round]
  %d = phi <8 x i64> [%high_uppers, %test], [%first, %round]
  %key0 = phi <8 x i64> [%keys, %test], [%next_key0, %round]
  %key1 = phi <8 x i64> [%high_keys, %test], [%next_key1, %round]
  %low_a = and <8 x i64> %a, splat (i64 4294967295)
  %low_c = and <8 x i64> %c, splat (i64 4294967295)
  %first = mul <8 x i64> %low_a, splat (i64 3528531795)
  %second = mul <8 x i64> %low_c, splat (i64 3449720151)
  %high_first = lshr <8 x i64> %first, splat (i64 32)
  %high_second = lshr <8 x i64> %second, splat (i64 32)
  %keyed_b = xor <8 x i64> %b, %key0
  %keyed_d = xor <8 x i64> %d, %key1
  %next_a = xor <8 x i64> %high_second, %keyed_b
  %next_c = xor <8 x i64> %high_first, %keyed_d
  %next_key0 = add <8 x i64> %key0, splat (i64 2654435769)
  %next_key1 = add <8 x i64> %key1, splat (i64 3144134277)
  %next_number = add i32 %number, 1
  %again = icmp ult i32 %next_number, 10
  br i1 %again, label %round, label %write
write:
  %word0 = trunc <8 x i64> %next_a to <8 x i32>
  %word1 = trunc <8 x i64> %second to <8 x i32>
  %word2 = trunc <8 x i64> %next_c to <8 x i32>
  %word3 = trunc <8 x i64> %first to <8 x i32>
  %even = call <16 x i32> @llvm.vector.interleave2.v16i32(<8 x i32> %word0, <8 x i32> %word2)
  %odd = call <16 x i32> @llvm.vector.interleave2.v16i32(<8 x i32> %word1, <8 x i32> %word3)
  %words = call <32 x i32> @llvm.vector.interleave2.v32i32(<16 x i32> %even, <16 x i32> %odd)
  %target = getelementptr <32 x i32>, ptr %out, i64 %batch
  store <32 x i32> %words, ptr %target, align 4
  %next_batch = add i64 %batch, 1
  %next_counters = add <8 x i64> %counters, splat (i64 8)
  br label %test
done:
  ret void
}
