// Trains a two-layer neural network for SIZE mini-batches, with dense matrix products.
#include "random.h"

enum { BATCH = 32, INPUTS = 100, HIDDEN = 64, CLASSES = 10 };

typedef struct {
  int rows, columns;
  float *data;
} Matrix;

static Matrix make_matrix(int rows, int columns, float spread) {
  Matrix m = {rows, columns, allocate(rows * columns, sizeof(float))};
  for (int i = 0; i < rows * columns; i++) m.data[i] = spread * (float)(random_unit() - 0.5);
  return m;
}

static float *at(const Matrix *m, int row, int column) {
  return &m->data[row * m->columns + column];
}

// c = a b
static void multiply(Matrix *c, const Matrix *a, const Matrix *b) {
  memset(c->data, 0, c->rows * c->columns * sizeof(float));
  for (int i = 0; i < a->rows; i++)
    for (int k = 0; k < a->columns; k++)
      for (int j = 0; j < b->columns; j++) *at(c, i, j) += *at(a, i, k) * *at(b, k, j);
}

// c = a b'
static void multiply_transposed(Matrix *c, const Matrix *a, const Matrix *b) {
  for (int i = 0; i < a->rows; i++)
    for (int j = 0; j < b->rows; j++) {
      float sum = 0;
      for (int k = 0; k < a->columns; k++) sum += *at(a, i, k) * *at(b, j, k);
      *at(c, i, j) = sum;
    }
}

static void descend(Matrix *weights, const Matrix *input, const Matrix *error, float rate) {
  for (int sample = 0; sample < input->rows; sample++)
    for (int i = 0; i < weights->rows; i++) {
      float step = rate * *at(input, sample, i);
      for (int j = 0; j < weights->columns; j++) *at(weights, i, j) -= step * *at(error, sample, j);
    }
}

int main(int argc, char **argv) {
  int batches = read_arguments(argc, argv);
  Matrix centres = make_matrix(CLASSES, INPUTS, 1), input = make_matrix(BATCH, INPUTS, 0);
  Matrix first = make_matrix(INPUTS, HIDDEN, 0.3f), second = make_matrix(HIDDEN, CLASSES, 0.3f);
  Matrix hidden = make_matrix(BATCH, HIDDEN, 0), hidden_error = make_matrix(BATCH, HIDDEN, 0);
  Matrix output = make_matrix(BATCH, CLASSES, 0);
  int labels[BATCH];
  for (int batch = 0; batch < batches; batch++) {
    for (int i = 0; i < BATCH; i++) {
      labels[i] = random_below(CLASSES);
      for (int j = 0; j < INPUTS; j++)
        *at(&input, i, j) = *at(&centres, labels[i], j) + (float)(random_unit() - 0.5);
    }
    multiply(&hidden, &input, &first);
    for (int i = 0; i < BATCH * HIDDEN; i++)
      if (hidden.data[i] < 0) hidden.data[i] = 0;
    multiply(&output, &hidden, &second);
    for (int i = 0; i < BATCH; i++) *at(&output, i, labels[i]) -= 1;
    multiply_transposed(&hidden_error, &output, &second);
    for (int i = 0; i < BATCH * HIDDEN; i++)
      if (hidden.data[i] == 0) hidden_error.data[i] = 0;
    descend(&second, &hidden, &output, 0.002f);
    descend(&first, &input, &hidden_error, 0.002f);
  }
  checksum_bytes(first.data, INPUTS * HIDDEN * sizeof(float));
  checksum_bytes(second.data, HIDDEN * CLASSES * sizeof(float));
  checksum_print();
  Matrix all[] = {centres, input, first, second, hidden, hidden_error, output};
  for (size_t i = 0; i < sizeof all / sizeof *all; i++) free(all[i].data);
}
