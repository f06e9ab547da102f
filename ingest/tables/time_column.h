// Chooses and reads the column that holds each row's time.
#pragma once

#include <shardsage/base/time.h>
#include <shardsage/io/table.h>

namespace shardsage::ingest {

// Returns the one of `candidates` that is plainly the time of the rows, if any. In a table of events that is
// any column of dates or Unix times. In a table of nodes most dates are attributes, so the name must say so
// too. Fails if there are several, or if a column could be either a time or a duration.
std::optional<int> detect_time_column(const Table& table, const std::vector<int>& candidates, bool has_events,
                                      std::string_view date_format);

// Returns `requested`, or else the format of the column's dates, which is empty for numbers and timestamps.
std::string detect_date_format(const Table& table, int column, const std::string& requested);

// Appends the batch's times. With `allows_missing`, a missing time is kNoTime; otherwise it is an error.
void read_times(const Table& table, const RowBatch& rows, int column, std::string_view date_format,
                bool allows_missing, std::vector<Time>& times);

}  // namespace shardsage::ingest
