// Compresses and restores SIZE blocks of text with move-to-front and Huffman coding.
#include "random.h"

enum { POOL = 1 << 19, BLOCK = 16384, SYMBOLS = 256, WORDS = 2000 };

typedef struct {
  int weight, parent, child[2];
} Node;

static Node tree[2 * SYMBOLS];
static uint32_t codes[SYMBOLS];
static int lengths[SYMBOLS];

static void make_text(uint8_t *text) {
  static char words[WORDS][12];
  for (int w = 0; w < WORDS; w++)
    for (int i = 1 + random_below(9); i >= 0; i--)
      words[w][i] = "etaoinshrdlcumwfgypbvkjxqz"[random_skewed(26)];
  for (int at = 0; at < POOL;) {
    for (const char *c = words[random_skewed(WORDS)]; *c && at < POOL; c++) text[at++] = *c;
    if (at < POOL) text[at++] = random_below(12) ? ' ' : '\n';
  }
}

static void move_to_front(const uint8_t *in, uint8_t *out, int inverse) {
  uint8_t order[SYMBOLS];
  for (int i = 0; i < SYMBOLS; i++) order[i] = i;
  for (int i = 0; i < BLOCK; i++) {
    int rank = 0;
    if (inverse) rank = in[i];
    else while (order[rank] != in[i]) rank++;
    uint8_t symbol = order[rank];
    out[i] = inverse ? symbol : rank;
    for (; rank > 0; rank--) order[rank] = order[rank - 1];
    order[0] = symbol;
  }
}

static int lightest(int count) {
  int best = -1;
  for (int i = 0; i < count; i++)
    if (tree[i].weight && !tree[i].parent && (best < 0 || tree[i].weight < tree[best].weight))
      best = i;
  return best;
}

static void assign_codes(int node, uint32_t code, int length) {
  if (node < SYMBOLS) {
    codes[node] = code;
    lengths[node] = length;
    return;
  }
  for (int bit = 0; bit < 2; bit++) assign_codes(tree[node].child[bit], code * 2 + bit, length + 1);
}

// Returns the root.
static int build_tree(const uint8_t *data) {
  memset(tree, 0, sizeof tree);
  for (int i = 0; i < BLOCK; i++) tree[data[i]].weight++;
  for (int next = SYMBOLS;; next++) {
    int a = lightest(next);
    tree[a].parent = next;
    int b = lightest(next);
    if (b < 0) return a;
    tree[b].parent = next;
    tree[next] = (Node){tree[a].weight + tree[b].weight, 0, {a, b}};
  }
}

static int encode(const uint8_t *data, uint8_t *out) {
  uint64_t pending = 0;
  int bits = 0, size = 0;
  for (int i = 0; i < BLOCK; i++) {
    pending = pending << lengths[data[i]] | codes[data[i]];
    for (bits += lengths[data[i]]; bits >= 8; bits -= 8) out[size++] = pending >> (bits - 8);
  }
  if (bits) out[size++] = pending << (8 - bits);
  return size;
}

static void decode(const uint8_t *in, int root, uint8_t *data) {
  for (int i = 0, bit = 0; i < BLOCK; i++) {
    int node = root;
    for (; node >= SYMBOLS; bit++) node = tree[node].child[in[bit / 8] >> (7 - bit % 8) & 1];
    data[i] = node;
  }
}

int main(int argc, char **argv) {
  int blocks = read_arguments(argc, argv);
  static uint8_t text[POOL], ranks[BLOCK], packed[2 * BLOCK], restored[BLOCK];
  make_text(text);
  for (int i = 0; i < blocks; i++) {
    const uint8_t *block = text + random_below(POOL - BLOCK);
    move_to_front(block, ranks, 0);
    int root = build_tree(ranks);
    assign_codes(root, 0, 0);
    checksum_bytes(packed, encode(ranks, packed));
    decode(packed, root, ranks);
    move_to_front(ranks, restored, 1);
    if (memcmp(block, restored, BLOCK)) return 1;
  }
  checksum_print();
}
