// hls::stream as C simulation knows it: an unbounded queue. What would hang or corrupt the hardware,
// a read with nothing to come or a value left behind, throws an error that names the stream.
#pragma once

#include <deque>
#include <exception>
#include <functional>
#include <stdexcept>
#include <string>

namespace hls {

struct stream_error : std::runtime_error {
  stream_error(const char *name, const char *problem)
      : std::runtime_error(std::string("HLS stream ") + name + " " + problem), stream_name(name) {}
  const char *stream_name;
};

template <typename T, int DEPTH = 0>
class stream : public stream<T, 0> {
 public:
  using stream<T, 0>::stream;
};

template <typename T>
class stream<T, 0> {
 public:
  stream(const char *name = "(unnamed)") : name_(name) {}
  stream(const stream &) = delete;
  ~stream() noexcept(false) {
    if (!empty() && !unwinding()) throw stream_error(name_, "was left holding data");
  }

  bool empty() const { return queue_.empty(); }
  void write(const T &value) { queue_.push_back(value); }
  bool read_nb(T &value) {
    if (empty()) return false;
    value = read();
    return true;
  }
  T read() {
    if (empty() && wait_for_value) wait_for_value();
    if (empty()) throw stream_error(name_, "was read while empty");
    const T value = queue_.front();
    queue_.pop_front();
    return value;
  }

  std::function<void()> wait_for_value;  // not AMD's: the simulated board sets it on a pipe from another board

 private:
  // Vitis HLS is C++14, which has only the older of the two calls.
#if __cplusplus < 201703L
  static bool unwinding() { return std::uncaught_exception(); }
#else
  static bool unwinding() { return std::uncaught_exceptions(); }
#endif

  const char *name_;
  std::deque<T> queue_;
};

}  // namespace hls
