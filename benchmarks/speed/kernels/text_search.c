// Searches a text for SIZE patterns with Knuth-Morris-Pratt, Horspool and a wildcard matcher.
#include "random.h"

enum { LENGTH = 1 << 18, WORDS = 3000, MAX_WORD = 12 };

static char words[WORDS][MAX_WORD], text[LENGTH + 1];

static void make_text(void) {
  for (int w = 0; w < WORDS; w++)
    for (int i = 2 + random_below(8); i >= 0; i--)
      words[w][i] = "etaoinshrdlcumwfgypbvkjxqz"[random_below(1 + random_below(26))];
  for (int at = 0; at < LENGTH;) {
    for (const char *c = words[random_skewed(WORDS)]; *c && at < LENGTH; c++) text[at++] = *c;
    if (at < LENGTH) text[at++] = random_below(10) ? ' ' : '\n';
  }
}

static void knuth_morris_pratt(const char *pattern) {
  int m = strlen(pattern), border[MAX_WORD] = {0};
  for (int i = 1, k = 0; i < m; i++) {
    while (k > 0 && pattern[i] != pattern[k]) k = border[k - 1];
    if (pattern[i] == pattern[k]) k++;
    border[i] = k;
  }
  for (int i = 0, k = 0; i < LENGTH; i++) {
    while (k > 0 && text[i] != pattern[k]) k = border[k - 1];
    if (text[i] == pattern[k]) k++;
    if (k == m) {
      checksum_add(i - m + 1);
      k = border[k - 1];
    }
  }
}

static void horspool(const char *pattern) {
  int m = strlen(pattern), skip[256];
  for (int c = 0; c < 256; c++) skip[c] = m;
  for (int i = 0; i < m - 1; i++) skip[(unsigned char)pattern[i]] = m - 1 - i;
  for (int at = 0; at + m <= LENGTH; at += skip[(unsigned char)text[at + m - 1]]) {
    int i = m - 1;
    while (i >= 0 && text[at + i] == pattern[i]) i--;
    if (i < 0) checksum_add(at);
  }
}

// In a pattern, `?` stands for any character and `*` for any run of them.
static int matches(const char *pattern, const char *line, const char *end) {
  const char *star = NULL, *resume = NULL;
  while (line < end) {
    if (*pattern == '*') {
      star = ++pattern;
      resume = line;
    } else if (*pattern == '?' || *pattern == *line) {
      pattern++;
      line++;
    } else if (star) {
      pattern = star;
      line = ++resume;
    } else {
      return 0;
    }
  }
  while (*pattern == '*') pattern++;
  return *pattern == '\0';
}

int main(int argc, char **argv) {
  int patterns = read_arguments(argc, argv);
  make_text();
  for (int i = 0; i < patterns; i++) {
    const char *first = words[random_skewed(WORDS)], *second = words[random_skewed(WORDS)];
    knuth_morris_pratt(first);
    horspool(second);
    char wildcard[16];
    snprintf(wildcard, sizeof wildcard, "*%.3s*?%.2s*", first, second);
    for (const char *line = text, *end; (end = strchr(line, '\n')); line = end + 1)
      if (matches(wildcard, line, end)) checksum_add(line - text);
  }
  checksum_print();
}
