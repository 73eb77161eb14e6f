// RUN: rosec-opt %s -t c | filecheck %s

// CHECK-LABEL: static void layer_integers(
func.func @integers(%y: !loop.buffer<i64[4]>) {
  %a = loop.load %y[0]
  %one = scalar.constant 1 : i64
  // Arithmetic that may overflow goes through unsigned integers; other arithmetic is plain.
  // CHECK: y[1] = wrapping_mul64(t1 + INT64_C(1), t1);
  %sum = scalar.apply unchecked_add(%a, %one) : i64
  %product = scalar.apply mul(%sum, %a) : i64
  loop.store %product, %y[1]
  // CHECK-NEXT: y[2] = (t1 & INT64_MIN) | (int64_t)((uint64_t)INT64_C(1) << t1);
  %lowest = scalar.constant -9223372036854775808 : i64
  %sign = scalar.apply and(%a, %lowest) : i64
  %bit = scalar.apply unchecked_shl(%one, %a) : i64
  %either = scalar.apply or(%sign, %bit) : i64
  loop.store %either, %y[2]
  func.return
}

// An index has 64 bits only where 32 might overflow.
// CHECK-LABEL: static void layer_indices(
func.func @indices(%y: !loop.buffer<i64[4]>) {
  // CHECK-NEXT: for (int32_t i = 0; i < 4; i++) {
  loop.for %i < 4 {
    // CHECK-NEXT: y[min32(2, i)] = 1000000000*(int64_t)i;
    %large = scalar.from_index [1000000000*%i]
    loop.store %large, %y[min(%i, 2)]
    // CHECK-NEXT: y[i] = (int64_t)floor_divide32(1 - i, 2);
    %rounded_down = scalar.from_index [floordiv(1 - %i, 2)]
    loop.store %rounded_down, %y[%i]
    loop.yield
  }
  func.return
}

// CHECK-LABEL: static ROSEC_NO_INLINE int run_layers(
func.func @run() attributes {interface = #nn.interface<dims [] inputs ["go" i1[1]] outputs ["y" i64[4]]>} {
  %flags = loop.pool : i1[1]
  %numbers = loop.pool : i64[4]
  %go = loop.view %flags[0] : i1[1] argument 0
  %y = loop.view %numbers[0] : i64[4] argument 1
  // CHECK:      while (scratch_arena.i1[0]) {
  // CHECK-NEXT:   ROSEC_RETYPE(&scratch_arena);
  // CHECK-NEXT:   if (scratch_arena.i1[0]) {
  // CHECK-NEXT:     ROSEC_RETYPE(&scratch_arena);
  // CHECK-NEXT:     layer_integers(scratch_arena.i64);
  // CHECK-NEXT:     NET_LAYER_HOOK();
  // CHECK-NEXT:   } else {
  // CHECK-NEXT:     ROSEC_RETYPE(&scratch_arena);
  // CHECK-NEXT:     layer_indices(scratch_arena.i64);
  // CHECK-NEXT:     NET_LAYER_HOOK();
  // CHECK-NEXT:   }
  // CHECK-NEXT: }
  loop.while %go {
    loop.if %go {
      func.call @integers(%y) : (!loop.buffer<i64[4]>) -> ()
    } else {
      func.call @indices(%y) : (!loop.buffer<i64[4]>) -> ()
    }
  }
  func.return
}
