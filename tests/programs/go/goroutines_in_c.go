// For goroutines.go: goroutines that wait in C, and in Go that C has called.
package main

/*
#include <unistd.h>
extern void calledFromC(void);
static int arrivals;
__attribute__((noinline)) static void wait_in_c(void) {
	__atomic_add_fetch(&arrivals, 1, __ATOMIC_SEQ_CST);
	for (;;) pause();
}
__attribute__((noinline)) static void relay(void) { calledFromC(); arrivals++; }
__attribute__((noinline)) static void fault_in_c(void) { *(volatile int *)8 = 1; }
static int count_arrivals(void) { return __atomic_load_n(&arrivals, __ATOMIC_SEQ_CST); }
*/
import "C"

import "sync/atomic"

var callbacks int32

//export calledFromC
func calledFromC() {
	if atomic.AddInt32(&callbacks, 1) == 1 {
		C.wait_in_c()
	}
	receive()
}

func waitInC() { C.wait_in_c() }

func callThroughC() { C.relay() }

func init() {
	extras = []func(){waitInC, callThroughC, callThroughC}
	areExtrasReady = func() bool {
		return C.count_arrivals() == 2 && atomic.LoadInt32(&callbacks) == 2
	}
	inC = 2
	failInC = func() { C.fault_in_c() }
}
