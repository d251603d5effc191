// Interprets bytecode for a stack machine: Collatz chains, greatest common divisors and digit
// sums, for SIZE inputs each.
#include "random.h"

enum { PUSH, LOAD, STORE, ADD, MUL, DIV, MOD, LESS, JUMP, JUMP_IF_ZERO, RETURN };
enum { X, Y, RESULT, VARIABLES };

typedef struct {
  int opcode, operand;
} Instruction;

static const Instruction collatz[] = {
  /*  0 */ {PUSH, 1}, {LOAD, X}, {LESS, 0}, {JUMP_IF_ZERO, 25},
  /*  4 */ {LOAD, RESULT}, {PUSH, 1}, {ADD, 0}, {STORE, RESULT},
  /*  8 */ {LOAD, X}, {PUSH, 2}, {MOD, 0}, {JUMP_IF_ZERO, 20},
  /* 12 */ {LOAD, X}, {PUSH, 3}, {MUL, 0}, {PUSH, 1}, {ADD, 0}, {STORE, X}, {JUMP, 0},
  /* 19 */ {RETURN, 0},
  /* 20 */ {LOAD, X}, {PUSH, 2}, {DIV, 0}, {STORE, X}, {JUMP, 0},
  /* 25 */ {LOAD, RESULT}, {JUMP, 19},
};

static const Instruction gcd[] = {
  /* 0 */ {LOAD, Y}, {JUMP_IF_ZERO, 9},
  /* 2 */ {LOAD, Y}, {LOAD, X}, {LOAD, Y}, {MOD, 0}, {STORE, Y}, {STORE, X}, {JUMP, 0},
  /* 9 */ {LOAD, X}, {RETURN, 0},
};

static const Instruction digit_sum[] = {
  /*  0 */ {LOAD, X}, {JUMP_IF_ZERO, 13},
  /*  2 */ {LOAD, RESULT}, {LOAD, X}, {PUSH, 10}, {MOD, 0}, {ADD, 0}, {STORE, RESULT},
  /*  8 */ {LOAD, X}, {PUSH, 10}, {DIV, 0}, {STORE, X}, {JUMP, 0},
  /* 13 */ {LOAD, RESULT}, {RETURN, 0},
};

typedef struct {
  int64_t stack[32], variables[VARIABLES];
  int depth;
} Machine;

static void push(Machine *m, int64_t value) { m->stack[m->depth++] = value; }
static int64_t pop(Machine *m) { return m->stack[--m->depth]; }

static int64_t run(Machine *m, const Instruction *code) {
  for (int next = 0;;) {
    Instruction instruction = code[next++];
    int64_t right;
    switch (instruction.opcode) {
      case PUSH: push(m, instruction.operand); break;
      case LOAD: push(m, m->variables[instruction.operand]); break;
      case STORE: m->variables[instruction.operand] = pop(m); break;
      case ADD: right = pop(m); push(m, pop(m) + right); break;
      case MUL: right = pop(m); push(m, pop(m) * right); break;
      case DIV: right = pop(m); push(m, pop(m) / right); break;
      case MOD: right = pop(m); push(m, pop(m) % right); break;
      case LESS: right = pop(m); push(m, pop(m) < right); break;
      case JUMP: next = instruction.operand; break;
      case JUMP_IF_ZERO:
        if (pop(m) == 0) next = instruction.operand;
        break;
      case RETURN: return pop(m);
      default: fputs("bad opcode\n", stderr); exit(1);
    }
  }
}

int main(int argc, char **argv) {
  int inputs = read_arguments(argc, argv);
  const Instruction *programs[] = {collatz, gcd, digit_sum};
  Machine machine = {0};
  for (int i = 0; i < 3 * inputs; i++) {
    machine.variables[X] = 1 + random_below(1000000);
    machine.variables[Y] = 1 + random_below(1000000);
    machine.variables[RESULT] = 0;
    checksum_add(run(&machine, programs[i % 3]));
  }
  checksum_print();
}
