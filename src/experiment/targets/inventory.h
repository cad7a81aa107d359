#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/field.h"
#include "base/files.h"

// These functions read the lists of machines for `ssh`. All throw InputError.
namespace paceline {

/// A Host is a machine that ssh reaches. What is empty is left to the user's own ssh configuration.
struct Host {
  std::string name;
  std::string user;
  std::optional<int> port;
  std::string identity_file;
  /// How the other hosts reach it, when not at the address that ssh does.
  std::string address;

  bool operator==(const Host&) const = default;
};

/// From "[USER@]NAME[:PORT]". `place` starts the error message.
Host parse_host(std::string_view text, const std::string& place);
/// From a map of `host`, `user`, `port`, `identity_file` and `address`.
Host read_host(const Field& map);
Value to_value(const Host& host);

/// As Open MPI, MPICH, DeepSpeed or PBS write it. Slots are passed over, and a repeated host counts once.
std::vector<Host> read_host_file(const fs::path& path);

/// The hosts of a group and its children, from a static inventory in INI or YAML form.
std::vector<Host> read_ansible_inventory(const fs::path& path, const std::string& group);

}  // namespace paceline
