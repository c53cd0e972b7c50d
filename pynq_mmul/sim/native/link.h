// A link port as the network block sees it: a cut-through MAC and a cable, at the line's own pace.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <random>

#include "board_config.h"

// Eight bytes of a frame, on their way along a cable.
struct Word {
  uint64_t due = 0;  // when it arrives, in picoseconds
  uint64_t data = 0;
  uint8_t keep = 0xff;
  bool last = false, error = false;
};

// pynq_mmul/sim/links.py reads this.
struct LinkCounts {
  uint64_t frames, dropped, corrupted, underruns;
  uint64_t payload_offered, payload_arrived;  // the cycles of the latest frames that carried data
};

class Link {
 public:
  static constexpr uint32_t PREAMBLE = 8, SHORTEST = 60, FCS = 4, GAP = 12;  // Ethernet's, in bytes
  static constexpr uint32_t WORD_BYTES = 8, HEADER_BYTES = 32;               // the network block's

  // Whether the MAC takes a word in this cycle.
  bool ready(uint64_t cycle) const {
    const uint64_t next_word = bytes_ ? started_ + bytes_ * byte_ps : free_;
    return cycle * CLOCK_PERIOD_PS >= next_word;
  }

  void transmit(uint64_t cycle, bool valid, uint64_t data, bool last) {
    if (!valid) return abort();
    if (!offering_) offered_ = cycle;
    offering_ = true;
    if (!ready(cycle)) return;
    if (!bytes_) begin();
    if (corrupting_ && random_() % 2) data ^= uint64_t(1) << random_() % 64;
    bytes_ += WORD_BYTES;
    if (bytes_ > longest_frame) corrupting_ = true;
    if (last) pad_and_end(data);
    else emit({0, data}, bytes_);
  }

  // Spoils the frame under way, as a MAC does when its data stops.
  void abort() {
    offering_ = false;
    if (!bytes_) return;
    counts.underruns++;
    end({0, 0, 0xff, true, true});
  }

  bool receive(uint64_t cycle, Word &word) {
    if (arriving.empty() || arriving.front().due > cycle * CLOCK_PERIOD_PS) return false;
    word = arriving.front();
    arriving.pop_front();
    if (word_index_ == 1) has_payload_ = word.data >> 56 != 0;  // byte 15 counts the payload's words
    word_index_++;
    if (word.last && has_payload_) counts.payload_arrived = cycle;
    if (word.last) word_index_ = 0;
    return true;
  }

  bool idle() const { return !offering_ && arriving.empty(); }
  void seed(uint64_t value) { random_.seed(value); }

  uint32_t byte_ps = 8000, longest_frame = UINT32_MAX;
  double drop_share = 0, corrupt_share = 0;
  std::deque<Word> *far_end = nullptr;  // null when no cable is plugged in
  std::deque<Word> arriving;
  LinkCounts counts = {};

 private:
  void begin() {
    // A frame that was already waiting follows the gap exactly, between two clock edges if need be.
    started_ = std::max(free_, offered_ * CLOCK_PERIOD_PS);
    const double luck = std::uniform_real_distribution<>()(random_);
    dropping_ = luck < drop_share;
    corrupting_ = !dropping_ && luck < drop_share + corrupt_share;
    destination_ = dropping_ ? nullptr : far_end;
    counts.frames++;
    counts.dropped += dropping_;
    counts.corrupted += corrupting_;
  }

  // `data` is the frame's own last word. Zeros bring a short frame up to SHORTEST, which ends in mid-word.
  void pad_and_end(uint64_t data) {
    if (bytes_ > HEADER_BYTES) counts.payload_offered = offered_;
    while (bytes_ < SHORTEST) {
      emit({0, data}, bytes_);
      bytes_ = std::min(bytes_ + WORD_BYTES, SHORTEST);
      data = 0;
    }
    const uint8_t keep = bytes_ == SHORTEST ? 0x0f : 0xff;
    end({0, data, keep, true, corrupting_});
  }

  void emit(Word word, uint32_t bytes_so_far) {
    word.due = started_ + (PREAMBLE + bytes_so_far) * byte_ps + LINK_LATENCY_PS;
    if (destination_) destination_->push_back(word);
  }

  void end(const Word &word) {
    emit(word, bytes_ + FCS);
    free_ = started_ + (PREAMBLE + bytes_ + FCS + GAP) * byte_ps;
    bytes_ = 0;
    offering_ = false;
  }

  std::mt19937_64 random_;
  std::deque<Word> *destination_ = nullptr;
  // The frame that is being sent.
  uint64_t offered_ = 0;  // the cycle in which the block first offered it
  uint64_t started_ = 0;  // in picoseconds, as is the next
  uint64_t free_ = 0;     // when the gap after the last frame ends
  uint32_t bytes_ = 0;    // so far
  bool offering_ = false, dropping_ = false, corrupting_ = false;
  // The frame that is being received.
  uint32_t word_index_ = 0;
  bool has_payload_ = false;
};
