#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>
static unsigned trail;
struct Guard {
  int id;
  ~Guard() { trail = trail * 33 + id; }
};
static int risky(int x) {
  Guard guard{x};
  if (x % 3 == 0) throw std::runtime_error(std::to_string(x));
  if (x % 5 == 0) throw x;
  return x * x;
}
static int middle(int x) {
  Guard guard{x + 100};
  std::vector<int> seen{risky(x), risky(x + 1)};
  return seen[0] - seen[1];
}
int main(int count, char **) {
  for (int x = count; x < 40; ++x) {
    try {
      trail += middle(x) + risky(x + 6);
    } catch (const std::exception &error) {
      trail ^= error.what()[0];
    } catch (int thrown) {
      trail += thrown;
    }
  }
  std::printf("%u\n", trail);
}
