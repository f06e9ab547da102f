#include <shardsage/base/error.h>
#include <shardsage/launch/commands/commands.h>
#include <shardsage/launch/commands/input_options.h>
#include <shardsage/launch/process/ranks.h>
#include <shardsage/trainer/predict.h>

namespace shardsage {

void add_predict_command(CLI::App& app, Invocation& invocation) {
  CLI::App* command =
      app.add_subcommand("predict", "Write the predictions or the embeddings of a trained model");
  const auto options = std::make_shared<PredictOptions>();
  const auto launch_options = std::make_shared<LaunchOptions>();
  command->add_option("RUN", options->run, "The directory of a finished run")->required()->type_name("");
  command
      ->add_option("--out", options->out, "A .npy file for the logits, or a .csv or .parquet file for labels")
      ->required()
      ->type_name("FILE");
  command->add_flag("--overwrite", options->overwrite, "Replace the --out file if it exists");
  command
      ->add_option("--only", options->only,
                   "A file that lists the ids of the nodes to predict, and optionally their times")
      ->type_name("FILE");
  command
      ->add_option("--node-type", options->node_type,
                   "The type of the nodes to predict; by default, the labeled type")
      ->type_name("TYPE");
  command->add_flag("--embeddings", options->embeddings,
                    "Write the last hidden layer instead; for link prediction, the last layer");
  CLI::Option* pairs =
      command->add_option("--pairs", options->pairs, "Link prediction: a file of node id pairs to score")
          ->type_name("FILE")
          ->excludes("--only", "--embeddings");
  command->add_option("--top", options->top, "Link prediction: the K highest-scoring new links of each node")
      ->type_name("K")
      ->check(CLI::Range(1, 1 << 20).description(""))
      ->excludes(pairs)
      ->excludes("--embeddings");
  command
      ->add_option("--candidates", options->candidates,
                   "Link prediction: a file of the node ids that --top ranks")
      ->type_name("FILE")
      ->needs("--top");
  command
      ->add_option("--at", options->at,
                   "Predict as of this time, from the rows before it; `latest` uses all rows")
      ->type_name("TIME");
  command->add_flag("--all-edges", options->all_edges,
                    "Link prediction: also pass messages over validation and test edges");
  command
      ->add_option("--gpu-mib", options->gpu_mib,
                   "Maximum GPU memory per rank for the graph and features, in MiB")
      ->check(CLI::Range(0, 1 << 30).description(""));
  command->add_flag("--quiet", options->quiet, "Do not print how the input was interpreted");
  command->add_option("--data", options->input.data, "A graph or store to use instead of the training graph")
      ->type_name("DATA");
  add_input_flags(*command, options->input);
  add_launch_options(*command, *launch_options);
  command->footer(R"(Examples:
  shardsage predict run --out labels.csv
  shardsage predict run --out embeddings.npy --embeddings --ranks 4
  shardsage predict link-run --out best.csv --top 10 --only users.txt
  shardsage predict run --out new.csv --data grown-graph --only new-nodes.txt)");
  command->callback([command, options, launch_options, &invocation] {
    require(launch_options->job.cuda || command->count("--gpu-mib") == 0, "--gpu-mib needs --device cuda");
    invocation.status =
        launch(*launch_options, invocation.arguments, [&](const Group& group) { predict(group, *options); });
  });
}

}  // namespace shardsage
