// RUN: rosec-opt %s -p 'add-image-entries' | filecheck %s

builtin.module attributes {lib.name = "net"} {
  lib.record @weights image "000102030405060708090a0b0c0d0e0f" {
    lib.field w = [1, 2, 3, 4] : i8[4]
  }
}

// The image has a header of 32 bytes and a checksum of 4. The checksum's loop has that length,
// and runs only once the caller's size is known to be the same.
// CHECK-LABEL: lib.func private @check_image(%image : !loop.buffer<i8[40]>, %bytes : i64)
// CHECK:         lib.is_null %image
// CHECK:         lib.address %image
// CHECK:         scalar.constant 40 : i64
// CHECK:         loop.if
// CHECK:           loop.for {{.*}} < 40
// CHECK:           ERROR_DAMAGED
// CHECK:         loop.for {{.*}} < 16
// CHECK:           ERROR_OTHER_MODEL

// Nothing is written before the check has passed.
// CHECK-LABEL: lib.func public @net_weights_from_bytes(
// CHECK-NEXT:    %[[STATUS:.*]] = lib.call @check_image(%image, %bytes)
// CHECK-NEXT:    lib.check %[[STATUS]]
// CHECK-NEXT:    %[[FIELDS:.*]] = loop.view %image[32] : i8[4]
// CHECK-NEXT:    %inside = lib.overlay %[[FIELDS]]
// CHECK:         lib.publish %inside to %weights

// CHECK-LABEL: lib.func public @net_init_from_bytes(
// CHECK:         lib.check
// CHECK:         lib.publish %inside : !lib.object<weights>
