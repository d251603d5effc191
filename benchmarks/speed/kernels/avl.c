// Runs SIZE insertions, look-ups and removals on an AVL tree.
#include "random.h"

enum { KEYS = 50000 };

typedef struct Node {
  int key, value, height;
  struct Node *left, *right;
} Node;

static int height(const Node *node) { return node ? node->height : 0; }

static Node *measure(Node *node) {
  int left = height(node->left), right = height(node->right);
  node->height = 1 + (left > right ? left : right);
  return node;
}

static Node *rotate_left(Node *node) {
  Node *top = node->right;
  node->right = top->left;
  top->left = measure(node);
  return measure(top);
}

static Node *rotate_right(Node *node) {
  Node *top = node->left;
  node->left = top->right;
  top->right = measure(node);
  return measure(top);
}

static Node *balance(Node *node) {
  int tilt = height(node->left) - height(node->right);
  if (tilt > 1) {
    if (height(node->left->left) < height(node->left->right)) node->left = rotate_left(node->left);
    return rotate_right(node);
  }
  if (tilt < -1) {
    if (height(node->right->right) < height(node->right->left))
      node->right = rotate_right(node->right);
    return rotate_left(node);
  }
  return measure(node);
}

static Node *insert(Node *node, int key, int value) {
  if (!node) {
    node = allocate(1, sizeof *node);
    *node = (Node){key, value, 1, NULL, NULL};
    return node;
  }
  if (key < node->key) node->left = insert(node->left, key, value);
  else if (key > node->key) node->right = insert(node->right, key, value);
  else node->value = value;
  return balance(node);
}

static Node *erase(Node *node, int key) {
  if (!node) return NULL;
  if (key < node->key) {
    node->left = erase(node->left, key);
  } else if (key > node->key) {
    node->right = erase(node->right, key);
  } else if (node->left && node->right) {
    const Node *next = node->right;
    while (next->left) next = next->left;
    node->key = next->key;
    node->value = next->value;
    node->right = erase(node->right, node->key);
  } else {
    Node *child = node->left ? node->left : node->right;
    free(node);
    return child;
  }
  return balance(node);
}

static const Node *find(const Node *node, int key) {
  while (node && node->key != key) node = key < node->key ? node->left : node->right;
  return node;
}

static void drain(Node *node) {
  if (!node) return;
  drain(node->left);
  checksum_add((uint64_t)node->key << 32 | node->value);
  drain(node->right);
  free(node);
}

int main(int argc, char **argv) {
  int operations = read_arguments(argc, argv);
  Node *root = NULL;
  for (int i = 0; i < operations; i++) {
    int key = random_skewed(KEYS), choice = random_below(10);
    if (choice < 3) {
      root = insert(root, key, i);
    } else if (choice < 5) {
      root = erase(root, key);
    } else {
      const Node *found = find(root, key);
      checksum_add(found ? found->value : 0);
    }
  }
  drain(root);
  checksum_print();
}
