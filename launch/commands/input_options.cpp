#include <shardsage/launch/commands/input_options.h>

namespace shardsage {

void add_input_options(CLI::App& command, InputOptions& options) {
  command.add_option("DATA", options.data, "A store, a schema, or a directory or file in a supported layout")
      ->type_name("");
  add_input_flags(command, options);
}

void add_input_flags(CLI::App& command, InputOptions& options) {
  const auto add_input = [&](const char* name, auto& field, const char* type, const char* help) {
    return command.add_option(name, field, help)->type_name(type)->group("Input");
  };
  const auto add_list = [&](const char* name, auto& field, const char* type, const char* help) {
    add_input(name, field, type, help)->delimiter(',')->allow_extra_args(false);
  };
  add_input("--edges", options.edges, "FILE",
            "A table or array of edges, instead of DATA; a directory or glob of part files");
  add_input("--nodes", options.nodes, "FILE", "A table of nodes: ids, features, labels, split");
  add_input("--features", options.features, "FILE",
            "A .npy or .npz matrix, a table, or JSON from id to indices");
  add_input("--id-column", options.id_column, "NAME",
            "The node table's id column, by name or by number from 1");
  add_input("--label-column", options.label_column, "NAME", "The node table's label column, or 'none'");
  add_list("--no-label", options.no_label, "A,B",
           "Values that mark a missing label, or 'none' [NA, null, -1 and similar]");
  add_list("--feature-columns", options.feature_columns, "A,B",
           "The node table's feature columns ('x*' is a wildcard pattern), or 'none'");
  add_list("--exclude-columns", options.exclude_columns, "A,B",
           "Columns of the node table that are not features");
  add_list(
      "--column-types", options.column_types, "A=TYPE,...",
      "Encoders of feature columns: number, category, multi-category, timestamp, vector, text or ignore");
  add_input("--split-column", options.split_column, "NAME",
            "The column that contains train, valid or test, or 'none'");
  add_input("--src-column", options.src_column, "NAME", "The edge table's source column");
  add_input("--dst-column", options.dst_column, "NAME", "The edge table's destination column");
  add_input("--weight-column", options.weight_column, "NAME", "The edge table's weight column, or 'none'");
  add_input("--src-type", options.src_type, "NAME", "The node type of the sources");
  add_input("--dst-type", options.dst_type, "NAME", "The node type of the destinations");
  add_input("--edge-type-column", options.edge_type_column, "NAME", "The edge table's column of edge types");
  add_input("--edge-label-column", options.edge_label_column, "NAME",
            "The edge table's label column, or 'none'");
  add_list("--edge-feature-columns", options.edge_feature_columns, "A,B", "The edge table's feature columns");
  add_input("--time-column", options.time_column, "NAME",
            "The column with the time of each edge or node, or 'none'");
  add_input("--date-format", options.date_format, "FORMAT",
            "The strptime format of ambiguous dates, such as %d/%m/%Y");
  add_input("--valid-from", options.valid_from, "TIME",
            "The start of the validation period [after 70% of the examples]");
  add_input("--test-from", options.test_from, "TIME",
            "The start of the test period [after 85% of the examples]");
  add_input("--delimiter", options.delimiter, "CHAR",
            "The delimiter of text tables: a character, 'tab' or 'space'");
  add_input("--skip-rows", options.skip_rows, "N", "The number of lines above the table in each text file");
  command
      .add_flag("--directed,!--undirected", options.directed, "Send messages from source to destination only")
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw)
      ->group("Input");
  const CLI::Validator yes_or_no = CLI::IsMember({"yes", "no"}).description("");
  add_input("--edges-header", options.edges_header, "yes|no",
            "Whether the edge table's first row is a header")
      ->check(yes_or_no);
  add_input("--nodes-header", options.nodes_header, "yes|no",
            "Whether the node table's first row is a header")
      ->check(yes_or_no);
  add_input("--feature-rows", options.feature_rows, "table|id",
            "Whether the rows of a --features array are in node table order or indexed by id")
      ->check(CLI::IsMember({"table", "id"}).description(""));
  command
      .add_flag("--fill-missing", options.fill_missing,
                "Replace a missing number with the mean alone, without an indicator feature")
      ->group("Input");
  add_input("--split", options.split, "N", "Index of the split to use, if the input has several")
      ->capture_default_str();
  add_input("--split-seed", options.split_seed, "N",
            "The seed of the 60/20/20 split, if the input has no split")
      ->capture_default_str();
}

}  // namespace shardsage
