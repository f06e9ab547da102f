// The environment of mpirun, and the part of it that ranks on other hosts receive.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace shardsage {

using Variables = std::map<std::string, std::string>;

Variables copy_environment();

// Empty if `name` is not set.
std::string get_variable(const Variables& variables, const std::string& name);

// The variables to forward to other hosts: those that configure a rank's libraries, except credentials and
// host-specific values.
std::vector<std::string> list_forwarded_names(const Variables& variables);

}  // namespace shardsage
