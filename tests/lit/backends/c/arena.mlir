// RUN: rosec-opt %s -t c | filecheck %s

// The numbers are in a file of their own, and one union holds the pools, widest type first.
// CHECK:      #include "net_weights.inc"
// CHECK:      union arena {
// CHECK-NEXT:   float f32[4];
// CHECK-NEXT:   int8_t i8[2];
// CHECK-NEXT: };
// CHECK:      static union arena scratch_arena NET_ARENA_PLACEMENT;
// Only the helpers that are called appear.
// CHECK:      static inline int32_t byte_distance(
// CHECK-NOT:  static inline

// CHECK:      static void layer_scale(const int8_t *restrict x, const float *restrict w, float *restrict y) {
// CHECK-NEXT:   for (int32_t i = 0; i < 2; i++) {
// CHECK-NEXT:     y[i] = (float)x[i] * w[i];
func.func @scale(%x: !loop.buffer<i8[2]>, %unread: !loop.buffer<f32[1]>, %w: !loop.buffer<f32[2]>, %y: !loop.buffer<f32[2]>) {
  loop.for %i < 2 {
    %narrow = loop.load %x[%i]
    %value = scalar.apply cast(%narrow) : f32
    %factor = loop.load %w[%i]
    %product = scalar.apply mul(%value, %factor) : f32
    loop.store %product, %y[%i]
    loop.yield
  }
  func.return
}

// CHECK:      static ROSEC_NO_INLINE int run_layers(void) {
// CHECK-NEXT:   layer_scale(scratch_arena.i8, w_constant, &scratch_arena.f32[2]);
// CHECK-NEXT:   NET_LAYER_HOOK();
// CHECK-NEXT:   return NET_OK;

// Unsigned bytes are signed inside, and are cast where the caller sees them.
// CHECK:      uint8_t *net_input_0(void) {
// CHECK-NEXT:   return (uint8_t *)scratch_arena.i8;
// CHECK:      float *net_input_1(void) {
// CHECK-NEXT:   return scratch_arena.f32;
// CHECK:      float *net_output_0(void) {
// CHECK-NEXT:   return &scratch_arena.f32[2];
// CHECK:        memcpy(scratch_arena.i8, pixels, (size_t)2);
// CHECK:        run_layers();
// CHECK:        memcpy(result_2, &scratch_arena.f32[2], (size_t)8);
// CHECK:      int net_run(const uint8_t *pixels, const float *empty, float *result_2) {
// CHECK-NEXT:   (void)empty;
// CHECK-NEXT:   return run_in_arena({{.*}}(const int8_t *)pixels{{.*}}, result_2);
func.func @run() attributes {interface = #nn.interface<dims [] inputs ["pixels" ui8[2], "empty" f32[0]] outputs ["result" f32[2]]>} {
  %bytes = loop.pool : i8[2]
  %floats = loop.pool : f32[4]
  %x = loop.view %bytes[0] : i8[2] argument 0
  %empty = loop.view %floats[0] : f32[0] argument 1
  %y = loop.view %floats[2] : f32[2] argument 2
  %w = loop.constant [0.1, -inf] : f32[2]
  %unread = loop.constant [1.0] : f32[1]
  func.call @scale(%x, %unread, %w, %y) : (!loop.buffer<i8[2]>, !loop.buffer<f32[1]>, !loop.buffer<f32[2]>, !loop.buffer<f32[2]>) -> ()
  func.return
}
