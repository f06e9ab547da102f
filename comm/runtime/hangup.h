#pragma once

namespace shardsage {

// Whether this process was started with SIGHUP ignored, as by nohup. Call it before installing a handler.
bool is_sighup_ignored();

}  // namespace shardsage
