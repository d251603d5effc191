// Renders a SIZE x SIZE picture of spheres over a plane, with shadows and reflections.
#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <vector>

#include "random.h"

namespace {

struct Vec {
  double x, y, z;
  Vec operator+(const Vec &v) const { return {x + v.x, y + v.y, z + v.z}; }
  Vec operator-(const Vec &v) const { return {x - v.x, y - v.y, z - v.z}; }
  Vec operator*(double k) const { return {x * k, y * k, z * k}; }
  double dot(const Vec &v) const { return x * v.x + y * v.y + z * v.z; }
  Vec unit() const { return *this * (1 / std::sqrt(dot(*this))); }
};

struct Ray {
  Vec origin, direction;
};

constexpr double kNear = 1e-6;

struct Shape {
  Vec colour{0.8, 0.8, 0.8};
  double shine = 0.2;
  virtual ~Shape() = default;
  virtual std::optional<double> distance(const Ray &ray) const = 0;
  virtual Vec normal(const Vec &point) const = 0;
};

struct Sphere : Shape {
  Vec centre;
  double radius;
  std::optional<double> distance(const Ray &ray) const override {
    Vec offset = centre - ray.origin;
    double along = offset.dot(ray.direction);
    double discriminant = along * along - offset.dot(offset) + radius * radius;
    if (discriminant < 0) return std::nullopt;
    double t = along - std::sqrt(discriminant);
    if (t < kNear) return std::nullopt;
    return t;
  }
  Vec normal(const Vec &point) const override { return (point - centre).unit(); }
};

struct Ground : Shape {
  std::optional<double> distance(const Ray &ray) const override {
    if (ray.direction.y > -kNear) return std::nullopt;
    return -ray.origin.y / ray.direction.y;
  }
  Vec normal(const Vec &) const override { return {0, 1, 0}; }
};

using Scene = std::vector<std::unique_ptr<Shape>>;

Vec trace(const Scene &scene, const Ray &ray, int bounces) {
  const Shape *nearest = nullptr;
  double least = INFINITY;
  for (const auto &shape : scene) {
    if (auto t = shape->distance(ray); t && *t < least) {
      least = *t;
      nearest = shape.get();
    }
  }
  if (!nearest) return Vec{0.5, 0.7, 1} * (1 - 0.5 * ray.direction.y);
  Vec point = ray.origin + ray.direction * least, normal = nearest->normal(point);
  Ray to_light{point, (Vec{-20, 30, -10} - point).unit()};
  bool shadowed = std::any_of(scene.begin(), scene.end(), [&](const auto &shape) {
    return shape->distance(to_light).has_value();
  });
  double light = shadowed ? 0 : std::max(0.0, normal.dot(to_light.direction));
  Vec colour = nearest->colour * (0.15 + 0.85 * light);
  if (bounces == 0) return colour;
  Ray reflected{point, ray.direction - normal * (2 * ray.direction.dot(normal))};
  return colour * (1 - nearest->shine) + trace(scene, reflected, bounces - 1) * nearest->shine;
}

}  // namespace

int main(int argc, char **argv) {
  const int size = read_arguments(argc, argv);
  Scene scene;
  scene.push_back(std::make_unique<Ground>());
  for (int i = 0; i < 40; i++) {
    auto sphere = std::make_unique<Sphere>();
    sphere->radius = 0.3 + random_unit();
    sphere->centre = {16 * random_unit() - 8, sphere->radius, 6 + 16 * random_unit()};
    sphere->colour = {random_unit(), random_unit(), random_unit()};
    sphere->shine = 0.8 * random_unit();
    scene.push_back(std::move(sphere));
  }
  for (int y = 0; y < size; y++) {
    for (int x = 0; x < size; x++) {
      Vec direction{1.0 * x / size - 0.5, 0.25 - 1.0 * y / size, 1};
      Vec colour = trace(scene, {{0, 4, 0}, direction.unit()}, 4);
      checksum_bytes(&colour, sizeof colour);
    }
  }
  checksum_print();
}
