; Memos: tensors that are kept from one run to the next, for as long as the variables that they come from do not change.
;
; A memo has the form of a cell. In place of a version it holds a stamp, the sum of those variables' versions.
; Runs that only read variables go side by side, so one lock covers every memo. It is held for a few instructions.

@ef_memo_lock = global i64 0

define internal void @next_version(ptr %cell) {
  %version_at = getelementptr i64, ptr %cell, i64 2
  %version = load i64, ptr %version_at
  %next = add i64 %version, 1
  store i64 %next, ptr %version_at
  ret void
}

; Makes the empty slot `target` refer to the memo's tensor, and gives its data. Null if it has none for this stamp.
define ptr @ef_recall(ptr %target, ptr %memo, i64 %stamp) {
entry:
  %stale = alloca ptr
  %data_at = getelementptr ptr, ptr %memo, i64 1
  %stamp_at = getelementptr i64, ptr %memo, i64 2
  call void @lock(ptr @ef_memo_lock)
  %held = load i64, ptr %stamp_at
  %fresh = icmp eq i64 %held, %stamp
  br i1 %fresh, label %share, label %forget
share:
  call void @ef_share(ptr %target, ptr %memo)
  %data = load ptr, ptr %data_at
  store atomic i64 0, ptr @ef_memo_lock release, align 8
  ret ptr %data
forget:  ; The new tensor can then have the old one's memory.
  %old = load ptr, ptr %memo
  store ptr %old, ptr %stale
  store ptr null, ptr %memo
  store ptr null, ptr %data_at
  store atomic i64 0, ptr @ef_memo_lock release, align 8
  call void @ef_drop(ptr %stale)
  ret ptr null
}

; Gives the memo the reference in `slot`, which is left empty.
define void @ef_memorize(ptr %memo, ptr %slot, ptr %data, i64 %stamp) {
  %data_at = getelementptr ptr, ptr %memo, i64 1
  %stamp_at = getelementptr i64, ptr %memo, i64 2
  %new = load ptr, ptr %slot
  call void @lock(ptr @ef_memo_lock)
  %old = load ptr, ptr %memo
  store ptr %new, ptr %memo
  store ptr %data, ptr %data_at
  store i64 %stamp, ptr %stamp_at
  store atomic i64 0, ptr @ef_memo_lock release, align 8
  store ptr %old, ptr %slot
  call void @ef_drop(ptr %slot)
  ret void
}
