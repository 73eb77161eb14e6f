// RUN: rosec-opt %s -p 'check-memory{most_bytes=12}' | filecheck %s
// RUN: not rosec-opt %s -p 'check-memory{most_bytes=11}' 2>&1 | filecheck %s --check-prefix=SMALL

// CHECK: loop.call <slide [bytes 8]> %x into %y
// SMALL: the arena needs 12 bytes, and --max-ram is 11; {{.*}} 'x' (8), 'y' (8)
func.func @run() attributes {interface = #nn.interface<inputs ["x" i8[8]] outputs ["y" i8[8]]>} {
  %pool = loop.pool : i8[12]
  %x = loop.view %pool[4] : i8[8] argument 0
  %y = loop.view %pool[0] : i8[8] argument 1
  loop.call <slide [bytes 8]> %x into %y
  func.return
}
