// Converts SIZE blocks of 16-bit stereo sound from 48 to 32 kHz with a fixed-point polyphase
// filter, then removes the constant offset and applies a limiter.
#include <math.h>

#include "random.h"

enum { UP = 2, DOWN = 3, TAPS = 48, CHANNELS = 2, INPUT = 1536, OUTPUT = INPUT * UP / DOWN };

typedef struct {
  int16_t history[TAPS + INPUT];
  int offset, envelope;
} Channel;

static int16_t filter[UP][TAPS];

static void design_filter(void) {
  const double pi = 3.14159265358979323846;
  for (int i = 0; i < UP * TAPS; i++) {
    double t = i - (UP * TAPS - 1) / 2.0;
    double window = 0.54 + 0.46 * cos(2 * pi * t / (UP * TAPS));
    filter[i % UP][i / UP] = (int16_t)lround(16384 * UP * window * sin(pi * t / DOWN) / (pi * t));
  }
}

static int16_t saturate(int value) {
  return value > INT16_MAX ? INT16_MAX : value < INT16_MIN ? INT16_MIN : value;
}

static void convert(Channel *channel, const int16_t *in, int16_t *out) {
  memmove(channel->history, channel->history + INPUT, TAPS * sizeof(int16_t));
  for (int i = 0; i < INPUT; i++) channel->history[TAPS + i] = in[i * CHANNELS];
  for (int i = 0; i < OUTPUT; i++) {
    int position = TAPS + i * DOWN / UP, phase = i * DOWN % UP, sum = 0;
    for (int k = 0; k < TAPS; k++) sum += filter[phase][k] * channel->history[position - k];
    out[i * CHANNELS] = saturate((sum + 8192) >> 14);
  }
}

static void limit(Channel *channel, int16_t *samples, int ceiling) {
  for (int i = 0; i < OUTPUT; i++) {
    int sample = samples[i * CHANNELS] - channel->offset / 1024;
    channel->offset += sample;
    if (abs(sample) > channel->envelope) channel->envelope = abs(sample);
    else channel->envelope -= channel->envelope / 256;
    if (channel->envelope > ceiling) sample = sample * ceiling / channel->envelope;
    samples[i * CHANNELS] = saturate(sample);
  }
}

int main(int argc, char **argv) {
  enum { RECORDING = 64 * INPUT };
  int blocks = read_arguments(argc, argv);
  static Channel channels[CHANNELS];
  static int16_t recording[RECORDING * CHANNELS];
  for (int i = CHANNELS; i < RECORDING * CHANNELS; i++)
    recording[i] = saturate(recording[i - CHANNELS] * 63 / 64 + random_below(4001) - 2000);
  design_filter();
  for (int block = 0; block < blocks; block++) {
    const int16_t *in = recording + random_below(RECORDING - INPUT) * CHANNELS;
    int16_t out[OUTPUT * CHANNELS];
    for (int c = 0; c < CHANNELS; c++) {
      convert(&channels[c], in + c, out + c);
      limit(&channels[c], out + c, 12000);
    }
    checksum_bytes(out, sizeof out);
  }
  checksum_print();
}
