// A cable from a link port to a board in another process, over a connected stream socket.
//
// The two clocks have nothing to do with each other, and a process that is busy elsewhere sends no
// heartbeats. So the cable carries only frames that differ from their pipe's last one, and repeats the last
// at the far end for as long as the socket is open. The protocol ignores a repeat, except as a sign of life.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string>

#include "link.h"

class SocketCable {
 public:
  SocketCable(Link &link, int socket) : link_(link), socket_(dup(socket)) { link.far_end = &leaving_; }
  ~SocketCable() {
    link_.abort();
    link_.far_end = nullptr;
    close(socket_);
  }

  // Posts a frame as soon as its last word has left the network block.
  void post() {
    if (leaving_.empty() || !leaving_.back().last) return;
    const bool damaged = leaving_.back().error;
    std::string frame;
    for (const Word &word : leaving_) frame.append(reinterpret_cast<const char *>(&word.data), WORD);
    leaving_.clear();
    if (damaged || frame == last_sent_[pipe(frame)]) return;
    last_sent_[pipe(frame)] = frame;
    outbox_ += char(frame.size() / WORD) + frame;
    exchange();
  }

  // Sends and receives what the socket can take and give now.
  void exchange() {
    if (!outbox_.empty()) send_outbox();
    fill_inbox();
    deliver_whole_frames();
  }

  // Gives the board each pipe's last frame again, unless it has frames to read.
  void repeat() {
    if (!is_open || !link_.arriving.empty()) return;
    for (const std::string &frame : last_heard_) deliver(frame);
  }

  int socket() const { return socket_; }

  bool is_open = true;

 private:
  static constexpr size_t WORD = 8, FLAGS_BYTE = 14;

  // Which of the link's two pipes a frame belongs to.
  static int pipe(const std::string &frame) { return frame.size() > FLAGS_BYTE && frame[FLAGS_BYTE] & 1; }
  static bool may_retry() { return errno == EAGAIN || errno == EINTR; }

  void send_outbox() {
    const ssize_t sent = send(socket_, outbox_.data(), outbox_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) outbox_.erase(0, sent);
    else if (!may_retry()) outbox_.clear();
  }

  void fill_inbox() {
    char bytes[1 << 14];
    while (is_open) {
      const ssize_t got = recv(socket_, bytes, sizeof bytes, MSG_DONTWAIT);
      if (got < 0 && may_retry()) break;
      if (got <= 0) is_open = false;
      else inbox_.append(bytes, got);
    }
  }

  // On the socket, each frame follows one byte that counts its words.
  void deliver_whole_frames() {
    size_t at = 0;
    while (at < inbox_.size()) {
      const size_t size = uint8_t(inbox_[at]) * WORD;
      if (at + 1 + size > inbox_.size()) break;
      const std::string frame = inbox_.substr(at + 1, size);
      last_heard_[pipe(frame)] = frame;
      deliver(frame);
      at += 1 + size;
    }
    inbox_.erase(0, at);
  }

  void deliver(const std::string &frame) {
    for (size_t at = 0; at < frame.size(); at += WORD) {
      Word word;
      std::memcpy(&word.data, &frame[at], WORD);
      word.last = at + WORD == frame.size();
      link_.arriving.push_back(word);
    }
  }

  Link &link_;
  const int socket_;
  std::deque<Word> leaving_;
  std::string outbox_, inbox_, last_sent_[2], last_heard_[2];
};
