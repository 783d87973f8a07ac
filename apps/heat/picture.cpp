#include "picture.hpp"

#include <png.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <fstream>
#include <stdexcept>
#include <system_error>
#include <vector>

namespace heat {
namespace {

struct colour {
  std::uint8_t red, green, blue;
};

/// As iron glows: black at 0, then red and yellow, and white at 1.
colour glow(double warmth) {
  const auto channel = [&](int order) {
    return static_cast<std::uint8_t>(255 * std::clamp(3 * warmth - order, 0.0, 1.0));
  };
  return {channel(0), channel(1), channel(2)};
}

std::string encode(plate whole, std::span<const colour> pixels) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = static_cast<png_uint_32>(whole.columns);
  image.height = static_cast<png_uint_32>(whole.rows);
  image.format = PNG_FORMAT_RGB;

  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.data(), 0, nullptr) == 0) {
    throw std::runtime_error(std::string("cannot encode the picture: ") + image.message);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace

void write_picture(const std::string& path, plate whole, std::span<const double> field) {
  const double range = std::max(std::ranges::max(field) - ambient, 1e-6);
  std::vector<colour> pixels(field.size());
  std::ranges::transform(field, pixels.begin(),
                         [&](double cell) { return glow((cell - ambient) / range); });

  const std::string bytes = encode(whole, pixels);
  if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush)) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + path);
  }
}

}  // namespace heat
