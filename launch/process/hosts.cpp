#include <shardsage/base/error.h>
#include <shardsage/base/file.h>
#include <shardsage/launch/process/hosts.h>

#include <algorithm>
#include <charconv>
#include <sstream>

namespace shardsage {
namespace {

// Host names are restricted because they are passed on the command lines of ssh and of a shell.
bool is_host_name(std::string_view name) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("._-@").find(c) != std::string_view::npos;
  };
  return !name.empty() && name.front() != '-' && std::ranges::all_of(name, is_allowed);
}

// As in Open MPI, naming a host again gives it more slots.
void add_host(std::vector<Host>& hosts, const std::string& name, const std::string& slots,
              std::string_view location) {
  require(is_host_name(name), "{}: {:?} is not a host name", location, name);
  int slot_count = 0;
  const char* const end = slots.data() + slots.size();
  const bool is_fully_parsed = std::from_chars(slots.data(), end, slot_count).ptr == end;
  require(is_fully_parsed && slot_count >= 1 && slot_count <= kMaxRanks,
          "{}: {} has {:?} slots, not a number from 1 to {}", location, name, slots, kMaxRanks);
  const auto existing = std::ranges::find(hosts, name, &Host::name);
  (existing == hosts.end() ? hosts.emplace_back(name, 0) : *existing).ranks += slot_count;
  require(hosts.size() <= kMaxRanks, "{}: there are more than {} hosts", location, kMaxRanks);
}

std::vector<Host> parse_host_list(const std::vector<std::string>& entries) {
  std::vector<Host> hosts;
  for (const std::string& entry : entries) {
    const size_t colon = entry.find(':');
    add_host(hosts, entry.substr(0, colon), colon == std::string::npos ? "1" : entry.substr(colon + 1),
             "--hosts");
  }
  return hosts;
}

std::vector<Host> read_hostfile(const std::string& path) {
  std::vector<Host> hosts;
  std::istringstream lines(read_text(path));
  int line_number = 0;
  for (std::string line; std::getline(lines, line);) {
    const std::string location = fmt::format("{}, line {}", path, ++line_number);
    std::istringstream words(line.substr(0, line.find('#')));
    std::string name;
    if (!(words >> name)) continue;
    std::string slots = "1";
    for (std::string word; words >> word;) {
      if (word.starts_with("max_slots=") || word.starts_with("max-slots=")) continue;
      require(word.starts_with("slots="), "{}: expected slots=N after the host, not {:?}", location, word);
      slots = word.substr(word.find('=') + 1);
    }
    add_host(hosts, name, slots, location);
  }
  require(!hosts.empty(), "{} names no host", path);
  return hosts;
}

}  // namespace

std::vector<Host> assign_ranks_to_hosts(const LaunchOptions& options) {
  std::vector<Host> hosts =
      options.hostfile.empty() ? parse_host_list(options.hosts) : read_hostfile(options.hostfile);
  int64_t remaining_slots = 0;
  for (const Host& host : hosts) remaining_slots += host.ranks;
  int64_t remaining_ranks = options.ranks > 0 ? options.ranks : remaining_slots;
  require(remaining_ranks <= kMaxRanks, "the hosts have {} slots, but the limit is {} ranks", remaining_ranks,
          kMaxRanks);
  for (Host& host : hosts) {
    const int64_t rank_count = (remaining_ranks * host.ranks + remaining_slots - 1) / remaining_slots;
    remaining_slots -= host.ranks;
    remaining_ranks -= rank_count;
    host.ranks = static_cast<int>(rank_count);
  }
  std::erase_if(hosts, [](const Host& host) { return host.ranks == 0; });
  return hosts;
}

}  // namespace shardsage
