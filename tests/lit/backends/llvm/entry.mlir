// RUN: rosec-opt %s -t llvm --cpu neoverse-v1 | filecheck %s

// CHECK:       target triple = "aarch64-
// CHECK-LABEL: define i32 @net_run(
// CHECK-NEXT:    i64 %n,
// The caller's arrays may be one, so nothing is promised of them yet.
// CHECK-NEXT:    ptr %x,
// CHECK-NEXT:    ptr %y)
// CHECK:         icmp slt i64 %n, 0
// CHECK:       error_size:
// CHECK-NEXT:    ret i32 1

// No branch is on a constant.
// CHECK-LABEL: define internal i32 @run_staged(
// CHECK-NOT:     br i1 true

// One allocation holds every pool.
// CHECK-LABEL: define internal i32 @run_layers(
// CHECK:         %block = call ptr @malloc(
// CHECK:       no_memory:
// CHECK-NEXT:    ret i32 3
// CHECK-NOT:     alloc
// CHECK:         %aligned = getelementptr i8, ptr %block, i64 %slack

// CHECK:         call void @layer_shift(i64 %n, ptr %x, ptr @w_constant, ptr %aligned)
// CHECK-NEXT:    call void @layer_shift(i64 %n, ptr %aligned, ptr @w_constant, ptr %y)
// CHECK-NEXT:    call void @free(ptr %block)
// CHECK-NEXT:    ret i32 0

// A size is 1 or more by now, but a loop over less than a size may have no trip.
// CHECK-LABEL: define internal void @layer_shift(
// CHECK-NEXT:    i64 %n,
// CHECK-NEXT:    ptr noalias nocapture readonly %x,
// CHECK-NEXT:    ptr noalias nocapture readonly %w,
// CHECK-NEXT:    ptr noalias nocapture %y)
// CHECK:       entry:
// CHECK-NEXT:    br label %i.loop
// CHECK:         [[COUNT:%.+]] = sub nsw i64 %n, 1
// CHECK-NEXT:    %any = icmp sgt i64 [[COUNT]], 0
// CHECK-NEXT:    br i1 %any, label %j.loop, label %j.done

// CHECK:       @w_constant = private unnamed_addr constant [4 x i8] c"\00\00\80\3F", align 64

func.func private @shift(%x: !loop.buffer<f32[n]>, %w: !loop.buffer<f32[1]>, %y: !loop.buffer<f32[n]>) {
  loop.for %i < n {
    %b = loop.load %w[0]
    loop.store %b, %y[%i]
    loop.yield
  }
  loop.for %j < n - 1 {
    %a = loop.load %x[%j]
    loop.store %a, %y[%j + 1]
    loop.yield
  }
  func.return
}

func.func @run(%x: !loop.buffer<f32[n]>, %y: !loop.buffer<f32[n]>) attributes {interface = #nn.interface<dims [n] inputs ["x" f32[n]] outputs ["y" f32[n]]>} {
  %w = loop.constant [1.0] : f32[1]
  %pool = loop.pool : f32[n]
  func.call @shift(%x, %w, %pool) : (!loop.buffer<f32[n]>, !loop.buffer<f32[1]>, !loop.buffer<f32[n]>) -> ()
  func.call @shift(%pool, %w, %y) : (!loop.buffer<f32[n]>, !loop.buffer<f32[1]>, !loop.buffer<f32[n]>) -> ()
  func.return
}
