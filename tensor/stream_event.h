#pragma once

#include <c10/core/Event.h>

namespace shardsage {

inline c10::Stream get_current_stream(c10::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

// An event that completes after all work enqueued so far on the current stream of `device`.
inline c10::Event record_event(c10::Device device) {
  c10::Event event(device.type());
  event.record(get_current_stream(device));
  return event;
}

}  // namespace shardsage
