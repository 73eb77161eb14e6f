// RUN: rosec-opt %s -p 'externalize-weights{place=file}' | filecheck %s --check-prefix FILE
// RUN: rosec-opt %s -p 'externalize-weights{most_embedded=21}' | filecheck %s --check-prefix FILE
// RUN: rosec-opt %s -p 'externalize-weights{most_embedded=22}' | filecheck %s --check-prefix EMBED
// RUN: rosec-opt %s -p 'externalize-weights{place=embed most_embedded=0}' | filecheck %s --check-prefix EMBED
// RUN: not rosec-opt %s -p 'externalize-weights{place=flash}' 2>&1 | filecheck %s --check-prefix WRONG

// Each constant starts on a cache line of its own, after the header's.
// FILE:       attributes {weights_file}
// FILE-NEXT:  : f32[17] file 64
// FILE-NEXT:  : i8[3] file 192
// FILE-NEXT:  : f64[2] file 256

// EMBED-NOT:  file
// EMBED:      : f64[2]
// EMBED-NOT:  file

// WRONG: unknown place 'flash'; choose from auto, embed, file
func.func @net() {
  %a = loop.constant [0.5] : f32[17]
  %b = loop.constant [1, 2, 3] : i8[3]
  %c = loop.constant [1.0, 2.0] : f64[2]
  func.return
}
