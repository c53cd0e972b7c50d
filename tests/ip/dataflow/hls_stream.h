// hls::stream as the hardware has it: inside a dataflow region it is a FIFO of a fixed depth.
#pragma once

#include <algorithm>
#include <limits>

#include "dataflow.h"

namespace hls {

template <typename T>
class stream {
 public:
  stream(const char *name = "(unnamed)") : name_(name) {}
  stream(const stream &) = delete;
  ~stream() noexcept(false) {
    if (!empty() && !std::uncaught_exceptions()) fail("was left holding data");
  }

  bool empty() const { return queue_.empty(); }

  void write(const T &value) {
    dataflow::Pipeline *pipeline = dataflow::scheduler.current->pipeline.get();
    if (!pipeline) return push(value);
    pipeline->stream_writes.push_back({pipeline->advances + pipeline->depth, [this, value] { push(value); }});
  }

  bool read_nb(T &value) {
    if (empty()) return false;
    value = read();
    return true;
  }

  T read() {
    if (empty()) wait_while_empty();
    const T value = queue_.front();
    queue_.pop_front();
    dataflow::scheduler.transfers++;
    return value;
  }

  // Vitis HLS's default. A stream outside any region is one of the IP's ports.
  size_t depth = dataflow::scheduler.current->is_declaring ? 2 : std::numeric_limits<size_t>::max();
  std::function<void()> wait_for_value;  // the simulated board sets it on pipes, which are not modelled here

 private:
  void wait_while_empty() {
    if (!dataflow::scheduler.is_in_process()) fail("was read while empty");
    dataflow::Pipeline *pipeline = dataflow::scheduler.current->pipeline.get();
    while (empty() && pipeline && pipeline->flushes && !pipeline->stream_writes.empty()) advance(*pipeline);
    if (empty()) dataflow::scheduler.wait_until([this] { return !empty(); }, std::string("to read ") + name_);
  }

  void push(const T &value) {
    const auto has_room = [this] { return queue_.size() < depth; };
    if (!has_room()) dataflow::scheduler.wait_until(has_room, std::string("to write ") + name_);
    queue_.push_back(value);
    dataflow::scheduler.transfers++;
  }

  [[noreturn]] void fail(const char *problem) const {
    throw std::runtime_error(std::string("HLS stream ") + name_ + " " + problem);
  }

  const char *name_;
  std::deque<T> queue_;
};

// STREAM, on one stream or an array of them.
template <typename T>
void set_depth(stream<T> &fifo, int depth) {
  fifo.depth = std::min(depth, dataflow::scheduler.deepest_fifo);
}

template <typename T, int COUNT>
void set_depth(stream<T> (&fifos)[COUNT], int depth) {
  for (stream<T> &fifo : fifos) set_depth(fifo, depth);
}

}  // namespace hls
