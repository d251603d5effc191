// Averages the power spectrum of SIZE overlapping windows of a noisy signal, by a radix-2 FFT.
#include <math.h>

#include "random.h"

enum { WINDOW = 1024, HOP = 64 };
static const double PI = 3.14159265358979323846;

typedef struct {
  double re, im;
} Complex;

static Complex twiddles[WINDOW / 2];

static Complex multiply(Complex a, Complex b) {
  return (Complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static void fft(Complex *x, int n) {
  for (int i = 1, j = 0; i < n; i++) {
    int bit = n >> 1;
    for (; j & bit; bit >>= 1) j ^= bit;
    j |= bit;
    if (i < j) {
      Complex swapped = x[i];
      x[i] = x[j];
      x[j] = swapped;
    }
  }
  for (int half = 1; half < n; half *= 2) {
    int stride = WINDOW / (2 * half);
    for (int start = 0; start < n; start += 2 * half)
      for (int k = 0; k < half; k++) {
        Complex even = x[start + k], odd = multiply(x[start + half + k], twiddles[k * stride]);
        x[start + k] = (Complex){even.re + odd.re, even.im + odd.im};
        x[start + half + k] = (Complex){even.re - odd.re, even.im - odd.im};
      }
  }
}

int main(int argc, char **argv) {
  int windows = read_arguments(argc, argv), length = windows * HOP + WINDOW;
  double *signal = allocate(length, sizeof *signal);
  double previous = 0, before = 0, resonance = 1 + 0.9 * random_unit();
  for (int i = 0; i < length; i++) {
    signal[i] = resonance * previous - 0.98 * before + random_unit() - 0.5;
    before = previous;
    previous = signal[i];
  }
  double hann[WINDOW], power[WINDOW / 2] = {0};
  for (int i = 0; i < WINDOW; i++) hann[i] = 0.5 - 0.5 * cos(2 * PI * i / WINDOW);
  for (int i = 0; i < WINDOW / 2; i++)
    twiddles[i] = (Complex){cos(2 * PI * i / WINDOW), -sin(2 * PI * i / WINDOW)};
  for (int w = 0; w < windows; w++) {
    Complex frame[WINDOW];
    for (int i = 0; i < WINDOW; i++) frame[i] = (Complex){signal[w * HOP + i] * hann[i], 0};
    fft(frame, WINDOW);
    for (int i = 0; i < WINDOW / 2; i++)
      power[i] += (frame[i].re * frame[i].re + frame[i].im * frame[i].im) / windows;
  }
  checksum_bytes(power, sizeof power);
  checksum_print();
  free(signal);
}
