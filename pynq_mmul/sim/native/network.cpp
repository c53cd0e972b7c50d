// Puts the Verilated network block between a simulated board's sequencer and its IP, of either form, and runs
// boards together: in a ring that shares one clock, or each in its own process.
#include <poll.h>

#include <optional>
#include <vector>

#include "Vmmul_net.h"
#include "Vmmul_net___024root.h"
#include "board.h"
#include "socket_cable.h"
#include "verilated_block.h"

namespace {

constexpr uint32_t CONTROL_START = 1;

// What outlives a bitstream: the board's two ports, and how its clock relates to others'.
struct Node {
  Board *board;
  std::function<bool()> tick;
  Link links[2];
  std::optional<SocketCable> cables[2];
  uint64_t cycle = 0;       // the links' time
  uint64_t last_beat = 0;   // the cycle in which data last moved
  uint64_t last_event = 0;  // or a frame passed, or the host wrote
  bool *apart = nullptr;    // see Ring
  uint8_t waiting = 0;      // a bit for each port that the network block waits at
  uint32_t naps = 0;

  bool advance_alone();
  bool serve_cables(pollfd sockets[2]);
  void nap(pollfd sockets[2]);
};

// An IP with no job changes no state, so its clock is stopped to save time.
class GatedIp {
 public:
  explicit GatedIp(std::unique_ptr<Ip> ip) : ip_(std::move(ip)) {}

  bool awake(const Ports &ports) {
    if (ports.access.pending || ports.reset || ports.job.valid || running_) linger_ = LINGER_CYCLES;
    return linger_;
  }

  void tick(Ports &ports) {
    const bool accessing = ports.access.pending;
    ip_->tick(ports);
    linger_--;
    const Access &access = ports.access;
    if (accessing && !access.pending && access.address == IP_ADDRESS) {
      if (!access.write) running_ = !(access.data & CONTROL_IDLE);
      else if (access.data & CONTROL_START) running_ = true;
    }
    if (ports.job.moves()) running_ = true;
    if (ports.reset || ports.status.moves()) running_ = false;
  }

 private:
  static constexpr int LINGER_CYCLES = 8;
  std::unique_ptr<Ip> ip_;
  bool running_ = false;
  int linger_ = 0;
};

// Each joins the pins of one port to its link, in NetworkedIp::clock_block.
#define RECEIVE_LINK(p)                                                          \
  {                                                                              \
    Word word;                                                                   \
    top.link##p##_tx_ready = links_run && node.links[p].ready(node.cycle);       \
    top.link##p##_rx_valid = links_run && node.links[p].receive(node.cycle, word); \
    top.link##p##_rx_data = word.data;                                           \
    top.link##p##_rx_keep = word.keep;                                           \
    top.link##p##_rx_last = word.last;                                           \
    top.link##p##_rx_error = word.error;                                         \
  }
#define TRANSMIT_LINK(p)                  \
  if (ports.reset) node.links[p].abort(); \
  else if (links_run)                     \
  node.links[p].transmit(node.cycle, top.link##p##_tx_valid, top.link##p##_tx_data, top.link##p##_tx_last)
// These join the pins of one neighbour's two streams to the IP's, before and after the IP has had its turn.
#define OFFER_PIPES(p, name)                                  \
  ports.from_neighbour[p].word = top.from_##name##_TDATA;     \
  ports.from_neighbour[p].valid = top.from_##name##_TVALID;   \
  ports.to_neighbour[p].ready = top.to_##name##_TREADY;       \
  ports.from_neighbour[p].ready = ports.to_neighbour[p].valid = false
#define TAKE_PIPES(p, name)                                   \
  top.from_##name##_TREADY = ports.from_neighbour[p].ready;   \
  top.to_##name##_TDATA = ports.to_neighbour[p].word;         \
  top.to_##name##_TVALID = ports.to_neighbour[p].valid;       \
  if (ports.from_neighbour[p].moves() || ports.to_neighbour[p].moves()) node_->last_beat = node_->last_event = node_->cycle

// The network block with the IP behind it, which the sequencer takes for one IP.
class NetworkedIp : public Ip {
 public:
  NetworkedIp(std::shared_ptr<Node> node, std::unique_ptr<Ip> ip) : node_(node), ip_(std::move(ip)) {
    Ports ports;
    ports.reset = true;
    for (int i = 0; i < 8; i++) step(ports, false);
  }

  void tick(Ports &ports) override { step(ports, !(node_->apart && *node_->apart)); }

 private:
  void step(Ports &ports, bool links_run) {
    Node &node = *node_;
    const bool for_network = ports.access.pending && ports.access.address - NETWORK_ADDRESS < ADDRESS_RANGE;
    Access access;
    if (for_network) std::swap(access, ports.access);
    const bool ip_runs = ip_.awake(ports);

    ports.in.ready = ports.side.ready = ports.weight.ready = ports.job.ready = ports.net_job.ready = false;
    ports.out.valid = ports.status.valid = ports.net_status.valid = false;
    if (links_run || for_network || ip_runs) clock_block(ports, access, links_run, ip_runs);
    if (ports.in.moves() || ports.out.moves()) node.last_beat = node.last_event = node.cycle;
    if (ports.net_job.valid || (for_network && access.write)) node.last_event = node.cycle;
    if (links_run) node.cycle++;

    const bool has_job = ports.net_job.valid || block_.top->rootp->mmul_net__DOT__active;
    if (node.board->polling && has_job && node.apart) *node.apart = false;
    if (for_network) ports.access = access;
  }

  void clock_block(Ports &ports, Access &access, bool links_run, bool ip_runs) {
    Node &node = *node_;
    Vmmul_net &top = *block_.top;
    RECEIVE_LINK(0);
    RECEIVE_LINK(1);
    top.ap_rst_n = !ports.reset;
    PUT_PACKET(top, from_dma, ports.in);
    PUT_WORDS(top, job_stream, ports.net_job);
    top.to_dma_TREADY = ports.out.ready;
    top.status_stream_TREADY = ports.net_status.ready;
    top.to_ip_TREADY = top.from_ip_TVALID = false;
    block_.settle(access);
    if (ip_runs) run_ip(ports);

    TRANSMIT_LINK(0);
    TRANSMIT_LINK(1);
    ports.in.ready = top.from_dma_TREADY;
    ports.net_job.ready = top.job_stream_TREADY;
    GET_PACKET(top, to_dma, ports.out);
    GET_WORDS(top, status_stream, ports.net_status);
    block_.rise(access);
    node.waiting = top.rootp->mmul_net__DOT__waiting;
  }

  // What the block offers the IP does not depend on the IP's own outputs, so one more evaluation settles both.
  void run_ip(Ports &ports) {
    Vmmul_net &top = *block_.top;
    const Stream from_sequencer = ports.in;
    const bool sequencer_is_ready = ports.out.ready;
    GET_PACKET(top, to_ip, ports.in);
    ports.out.ready = top.from_ip_TREADY;
    OFFER_PIPES(0, previous);
    OFFER_PIPES(1, next);
    ip_.tick(ports);
    TAKE_PIPES(0, previous);
    TAKE_PIPES(1, next);
    top.to_ip_TREADY = ports.in.ready;
    PUT_PACKET(top, from_ip, ports.out);
    top.eval();
    ports.in = from_sequencer;
    ports.out.ready = sequencer_is_ready;
  }

  std::shared_ptr<Node> node_;
  GatedIp ip_;
  VerilatedBlock<Vmmul_net> block_;
};

// Serves the cables' sockets. Returns true if the board waits at a port that has no live cable.
bool Node::serve_cables(pollfd sockets[2]) {
  constexpr uint32_t EXCHANGE_CYCLES = 128;
  bool waits_in_vain = false;
  for (int p = 0; p < 2; p++) {
    if (!links[p].idle()) last_event = cycle;
    if (cables[p]) {
      cables[p]->post();
      if (cycle % EXCHANGE_CYCLES == 0) cables[p]->exchange();
      if (cycle % HEARTBEAT_CYCLES == 0) cables[p]->repeat();
      if (cables[p]->is_open) sockets[p] = {cables[p]->socket(), POLLIN};
    }
    const bool waits_here = waiting >> p & 1;
    if (waits_here && sockets[p].fd < 0) waits_in_vain = true;
  }
  return waits_in_vain;
}

void Node::nap(pollfd sockets[2]) {
  constexpr uint32_t NAP_MILLISECONDS = 1, NAPS_TO_REPEAT = 50;
  if (poll(sockets, 2, NAP_MILLISECONDS) == 0) naps++;
  for (auto &cable : cables) {
    if (!cable) continue;
    cable->exchange();
    if (naps == NAPS_TO_REPEAT) cable->repeat();
  }
  naps %= NAPS_TO_REPEAT;
}

// A board that only waits for other processes sleeps on their sockets, and its clock all but stops. One that
// waits in vain runs on, until the block calls the link silent.
bool Node::advance_alone() {
  constexpr uint32_t SETTLE_CYCLES = 160;
  const bool transfer_ended = tick();
  pollfd sockets[2] = {{-1}, {-1}};
  const bool waits_in_vain = serve_cables(sockets);
  const bool is_quiet = !board->accessed && cycle - last_event >= SETTLE_CYCLES;
  if (!waiting || waits_in_vain || !is_quiet) return transfer_ended;
  nap(sockets);
  return true;  // ends the host's poll
}

// One host drives all the boards in turn, where each would have its own. So while `apart` is set, the links'
// time stands still and each board's clock runs for its own host only. A host that polls a network job
// needs the others, and ends that.
struct Ring {
  std::vector<std::shared_ptr<Node>> nodes;
  bool apart = false;

  // A bit for each board that is running a program.
  uint64_t busy() const {
    uint64_t boards = 0;
    for (size_t i = 0; i < nodes.size(); i++) {
      if (nodes[i]->board->sequencer) boards |= uint64_t(nodes[i]->board->sequencer->busy()) << i;
    }
    return boards;
  }

  // One cycle. `polled` is the board whose host asks for it, if any, and the result is that board's.
  bool advance(Node *polled) {
    if (apart && polled) return polled->tick();
    bool transfer_ended = false;
    for (auto &node : nodes) {
      const bool has_ended = node->tick();
      if (node.get() == polled) transfer_ended = has_ended;
    }
    return transfer_ended;
  }
};

using NodeHandle = std::shared_ptr<Node>;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// The board keeps the node alive.
NodeHandle *node_create(Board *board, uint32_t byte_ps) {
  auto node = std::make_shared<Node>();
  node->board = board;
  node->tick = board->advance;
  for (Link &link : node->links) link.byte_ps = byte_ps;
  board->advance = [node] { return node->advance_alone(); };
  return new NodeHandle(node);
}
void node_destroy(NodeHandle *node) { delete node; }
void node_program(NodeHandle *node) {
  Board &board = *(*node)->board;
  board.ip = std::make_unique<NetworkedIp>(*node, std::move(board.ip));
}
uint64_t node_cycle(NodeHandle *node) { return (*node)->cycle; }
uint64_t node_last_beat(NodeHandle *node) { return (*node)->last_beat; }
LinkCounts *node_counts(NodeHandle *node, int port) { return &(*node)->links[port].counts; }

// Leads what `port` sends to another port, or nowhere.
void node_lead(NodeHandle *node, int port, NodeHandle *other, int other_port) {
  (*node)->links[port].far_end = other ? &(*other)->links[other_port].arriving : nullptr;
}
// A negative socket unplugs the port.
void node_plug(NodeHandle *node, int port, int socket) {
  (*node)->cables[port].reset();
  if (socket >= 0) (*node)->cables[port].emplace((*node)->links[port], socket);
}
void node_set_noise(NodeHandle *node, int port, double drop_share, double corrupt_share, uint32_t longest_frame,
                    uint64_t seed) {
  Link &link = (*node)->links[port];
  link.drop_share = drop_share;
  link.corrupt_share = corrupt_share;
  link.longest_frame = longest_frame;
  link.seed(seed);
}

Ring *ring_create() { return new Ring(); }
void ring_add(Ring *ring, NodeHandle *handle) {
  Node *node = handle->get();
  ring->nodes.push_back(*handle);
  node->apart = &ring->apart;
  node->board->advance = [ring, node] { return ring->advance(node); };
}
// The boards go on alone, unplugged.
void ring_destroy(Ring *ring) {
  for (auto &node : ring->nodes) {
    for (Link &link : node->links) {
      link.abort();
      link.far_end = nullptr;
    }
    node->apart = nullptr;
    node->board->advance = [node] { return node->advance_alone(); };
  }
  delete ring;
}
void ring_set_apart(Ring *ring, bool apart) { ring->apart = apart; }
// Stops early once any of the `watched` boards has ended its program, and returns those that have not.
uint64_t ring_run(Ring *ring, uint64_t cycles, uint64_t watched) {
  ring->apart = false;
  while (cycles-- && (ring->busy() & watched) == watched) ring->advance(nullptr);
  return ring->busy();
}
}
#pragma GCC visibility pop
