// The readers of the layouts that need no schema. read_dataset() adds the default split and the summary notes
// afterwards.
#pragma once

#include <shardsage/ingest/ingest.h>
#include <shardsage/io/bytes.h>

namespace shardsage::ingest {

// Named arrays in a directory or a .npz file: the native layout and similar layouts of public datasets.
bool is_native(const InputDirectory& directory);
Dataset read_native(const InputDirectory& directory, const InputOptions& options);

// The raw/ and split/ directories of an Open Graph Benchmark dataset.
bool is_ogb(const InputDirectory& directory);
Dataset read_ogb(const InputDirectory& directory, const InputOptions& options);

// These two readers fill only the edges, node count, node names and notes of the Dataset.
Dataset read_matrix_market(const ByteSource& source, bool directed);
Dataset read_metis(const ByteSource& source);

// Whether the source is a .npy array or a SciPy .npz matrix.
bool is_matrix_file(const ByteSource& source);

// The extension in lower case, without the dot and ignoring a compression suffix: "csv" for EDGES.CSV.gz.
std::string get_file_type(std::string_view path);

}  // namespace shardsage::ingest
