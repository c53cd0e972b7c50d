// Writes the IP's ports as a VCD file, cycle by cycle.
#pragma once

#include <cerrno>
#include <fstream>
#include <string>
#include <vector>

#include "board_config.h"
#include "ip.h"

class Waveform {
 public:
  explicit Waveform(const char *path) {
    file_.open(path, std::ios::app);
    note_error();
    file_ << "$comment Simulated. $end\n$timescale 1ps $end\n$scope module mmul $end\n$var wire 1 ! ap_clk $end\n";
    char code = FIRST_CODE;
    for (const Signal &signal : sample(Ports(), Access())) {
      file_ << "$var wire " << signal.bits.size() << ' ' << code++ << ' ' << signal.name << " $end\n";
    }
    file_ << "$upscope $end\n$enddefinitions $end\n";
  }

  void record(const Ports &ports, const Access &access) {
    const std::vector<Signal> now = sample(ports, access);
    file_ << '#' << time_ << "\n1!\n";
    for (size_t i = 0; i < now.size(); i++) {
      if (before_.empty() || now[i].bits != before_[i].bits) {
        file_ << 'b' << now[i].bits << ' ' << char(FIRST_CODE + i) << '\n';
      }
    }
    file_ << '#' << time_ + CLOCK_PERIOD_PS / 2 << "\n0!\n";
    time_ += CLOCK_PERIOD_PS;
    before_ = now;
    note_error();
  }

  // Returns the errno of the first write that failed, or 0.
  int close() {
    file_.close();
    note_error();
    return error_;
  }

 private:
  void note_error() {
    if (!file_ && !error_) error_ = errno;
  }

  static constexpr char FIRST_CODE = 'A';

  struct Signal {
    std::string name, bits;
  };

  static std::string binary(const void *little_endian, int width) {
    std::string bits;
    const auto *bytes = static_cast<const uint8_t *>(little_endian);
    for (int bit = width - 1; bit >= 0; bit--) bits += (bytes[bit / 8] >> (bit % 8)) & 1 ? '1' : '0';
    return bits;
  }

  static std::vector<Signal> sample(const Ports &ports, const Access &access) {
    std::vector<Signal> signals = {{"ap_rst_n", ports.reset ? "0" : "1"},
                                   {"register_access", binary(&access.pending, 1)},
                                   {"register_write", binary(&access.write, 1)},
                                   {"register_address", binary(&access.address, 32)},
                                   {"register_data", binary(&access.data, 32)}};
    add(signals, "in", ports.in);
    add(signals, "out", ports.out);
    add(signals, "side", ports.side);
    add(signals, "weight", ports.weight);
    add(signals, "job", ports.job);
    add(signals, "status", ports.status);
    return signals;
  }

  template <int BYTES>
  static void add(std::vector<Signal> &signals, const std::string &port, const StreamOf<BYTES> &stream) {
    const std::string name = port + "_stream_";
    signals.push_back({name + "TVALID", binary(&stream.valid, 1)});
    signals.push_back({name + "TREADY", binary(&stream.ready, 1)});
    signals.push_back({name + "TLAST", binary(&stream.beat.last, 1)});
    signals.push_back({name + "TKEEP", binary(&stream.beat.keep, BYTES)});
    signals.push_back({name + "TDATA", binary(stream.beat.data, 8 * BYTES)});
  }

  std::ofstream file_;
  std::vector<Signal> before_;
  uint64_t time_ = 0;
  int error_ = 0;
};
