#include "textflag.h"

// STORE64 writes the word for the results in Y0 and Y1, and steps to the next block.
#define STORE64 \
	VPMOVMSKB Y0, AX    \
	VPMOVMSKB Y1, BX    \
	MOVL      AX, (DI)  \
	MOVL      BX, 4(DI) \
	ADDQ      $64, SI   \
	ADDQ      $8, DI    \
	DECQ      CX

// func markBlocks(words *uint64, text *byte, blocks int, fold, low, more byte)
TEXT ·markBlocks(SB), NOSPLIT, $0-27
	MOVQ         words+0(FP), DI
	MOVQ         text+8(FP), SI
	MOVQ         blocks+16(FP), CX
	VPBROADCASTB low+25(FP), Y3
	MOVBLZX      fold+24(FP), AX
	MOVBLZX      more+26(FP), BX
	ORL          BX, AX
	JNZ          several

single:
	VPCMPEQB (SI), Y3, Y0
	VPCMPEQB 32(SI), Y3, Y1
	STORE64
	JNZ      single
	VZEROUPPER
	RET

several:
	// Vectors compare with a sign, so the set is moved to start at -128. Y4 is the first byte above it.
	VPBROADCASTB fold+24(FP), Y2
	ADDL         $0x81, BX
	VMOVD        BX, X4
	VPBROADCASTB X4, Y4
	MOVBLZX      low+25(FP), AX
	XORL         $0x80, AX
	VMOVD        AX, X3
	VPBROADCASTB X3, Y3

block:
	VPOR     (SI), Y2, Y0
	VPOR     32(SI), Y2, Y1
	VPSUBB   Y3, Y0, Y0
	VPSUBB   Y3, Y1, Y1
	VPCMPGTB Y0, Y4, Y0
	VPCMPGTB Y1, Y4, Y1
	STORE64
	JNZ      block
	VZEROUPPER
	RET

// func Prefetch(word *uint64)
TEXT ·Prefetch(SB), NOSPLIT, $0-8
	MOVQ       word+0(FP), AX
	PREFETCHT0 (AX)
	RET
