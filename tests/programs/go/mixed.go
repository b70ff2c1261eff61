// Computes for ever in C, or in Go that C has called, by the chain that the argument picks.
package main

/*
#include <unistd.h>
extern void calledBack(int depth);
static volatile unsigned sink = 1;
#define CALLED __attribute__((noinline)) static

// As most C functions do, this puts the frame pointer's register to other use.
#ifdef __x86_64__
#define FP "rbp"
#else
#define FP "x29"
#endif
#define SPOIL_FP(call) do { \
	register long fp __asm__(FP) = 1; \
	__asm__ volatile("" : "+r"(fp)); call; __asm__ volatile("" :: "r"(fp)); \
} while (0)

CALLED void burn(void) { while (sink) continue; }
CALLED void plain(void) { sink = write(1, "\n", 1); burn(); sink++; }
CALLED void spoiling(void) { SPOIL_FP(plain()); }
CALLED void relay(int depth) { SPOIL_FP(calledBack(depth)); }
*/
import "C"

import "os"

var total int
var innermost func()

//export calledBack
func calledBack(depth C.int) {
	if depth > 0 {
		C.relay(depth - 1)
	} else {
		innermost()
	}
}

//go:noinline
func compute() {
	os.Stdout.WriteString("\n")
	for {
		total++
	}
}

//go:noinline
func intoC() { C.plain() }

//go:noinline
func intoSpoilingC() { C.spoiling() }

//go:noinline
func backIntoC() {
	innermost = intoSpoilingC
	C.relay(0)
}

//go:noinline
func backIntoGo() {
	innermost = compute
	C.relay(1)
}

func main() {
	map[string]func(){
		"intoC": intoC, "intoSpoilingC": intoSpoilingC, "backIntoC": backIntoC, "backIntoGo": backIntoGo,
	}[os.Args[1]]()
}
