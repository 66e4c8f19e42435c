#include "textflag.h"

// TEST16 leaves in each of 16 bytes its own bit, from V7, if it is in the set.
#define TEST16(v) \
	VORR  V4.B16, v.B16, v.B16  \
	VSUB  V5.B16, v.B16, v.B16  \
	VUMIN V6.B16, v.B16, V8.B16 \
	VCMEQ V8.B16, v.B16, v.B16  \
	VAND  V7.B16, v.B16, v.B16

// func markBlocks(words *uint64, text *byte, blocks int, fold, low, more byte)
TEXT ·markBlocks(SB), NOSPLIT, $0-27
	MOVD  words+0(FP), R0
	MOVD  text+8(FP), R1
	MOVD  blocks+16(FP), R2
	MOVBU fold+24(FP), R3
	VDUP  R3, V4.B16
	MOVBU low+25(FP), R3
	VDUP  R3, V5.B16
	MOVBU more+26(FP), R3
	VDUP  R3, V6.B16
	MOVD  $0x8040201008040201, R3
	VDUP  R3, V7.D2

block:
	VLD1.P 64(R1), [V0.B16, V1.B16, V2.B16, V3.B16]
	TEST16(V0)
	TEST16(V1)
	TEST16(V2)
	TEST16(V3)

	// Adding neighbours three times over packs eight bytes into one.
	VADDP  V1.B16, V0.B16, V0.B16
	VADDP  V3.B16, V2.B16, V2.B16
	VADDP  V2.B16, V0.B16, V0.B16
	VADDP  V0.B16, V0.B16, V0.B16
	VMOV   V0.D[0], R3
	MOVD.P R3, 8(R0)
	SUB    $1, R2
	CBNZ   R2, block
	RET

// func Prefetch(word *uint64)
TEXT ·Prefetch(SB), NOSPLIT, $0-8
	MOVD word+0(FP), R0
	PRFM (R0), PLDL1KEEP
	RET
