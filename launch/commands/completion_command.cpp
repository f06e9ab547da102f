// Shell completion scripts, generated from the CLI11 definitions so that they always match the options.
#include <fmt/ranges.h>
#include <shardsage/launch/commands/commands.h>

namespace shardsage {
namespace {

using Words = std::vector<std::string>;

// CLI11 hides options and subcommands from the help if their group name is empty.
std::vector<const CLI::Option*> list_visible_options(const CLI::App& command) {
  return command.get_options([](const CLI::Option* option) { return !option->get_group().empty(); });
}

std::vector<const CLI::App*> list_visible_commands(const CLI::App& app) {
  return app.get_subcommands([](const CLI::App* command) { return !command->get_group().empty(); });
}

// CLI11 exposes an option's choices only in its type name: "a|b", "{a,b}" or "{a->0,b->1}".
Words list_choices(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const size_t brace_offset = type.find('{');
  if (brace_offset == std::string::npos)
    return type.find('|') == std::string::npos ? Words{} : CLI::detail::split(type, '|');
  Words choices = CLI::detail::split(type.substr(brace_offset + 1, type.find('}') - brace_offset - 1), ',');
  for (std::string& choice : choices) choice = choice.substr(0, choice.find("->"));
  return choices;
}

// The candidates where no option value is expected: option names, choices of positional arguments, and
// subcommands.
Words list_candidates(const CLI::App& command) {
  Words words;
  for (const CLI::Option* option : list_visible_options(command)) {
    for (const std::string& name : option->get_lnames()) words.push_back("--" + name);
    if (option->get_positional()) std::ranges::copy(list_choices(*option), std::back_inserter(words));
  }
  for (const CLI::App* subcommand : list_visible_commands(command)) words.push_back(subcommand->get_name());
  return words;
}

// The arms of a shell `case` on "COMMAND PREVIOUS-WORD" that set $candidates.
std::string format_case_arms(const CLI::App& app) {
  std::string text;
  const auto add_case_arm = [&](const std::string& pattern, const Words& words) {
    text += fmt::format("    {}) candidates='{}' ;;\n", pattern, fmt::join(words, " "));
  };
  for (const CLI::App* command : list_visible_commands(app)) {
    for (const CLI::Option* option : list_visible_options(*command)) {
      if (option->get_items_expected_max() == 0) continue;
      for (const std::string& name : option->get_lnames()) {
        add_case_arm(fmt::format("'{} --{}'", command->get_name(), name), list_choices(*option));
      }
    }
    add_case_arm(fmt::format("'{} '*", command->get_name()), list_candidates(*command));
  }
  add_case_arm("*", list_candidates(app));
  return text;
}

// In both scripts, options are offered only after a dash, and file names when no candidate matches.
constexpr std::string_view kBashScript = R"script(_shardsage() {{
  local candidates word
  case "${{COMP_WORDS[1]}} $3" in
{}  esac
  COMPREPLY=()
  for word in $candidates; do
    [[ $word == "$2"* && ($word != -* || $2 == -*) ]] && COMPREPLY+=("$word")
  done
  return 0
}}
complete -o default -F _shardsage shardsage
)script";

constexpr std::string_view kZshScript = R"script(#compdef shardsage
_shardsage() {{
  local candidates
  case "${{words[2]}} ${{words[CURRENT-1]}}" in
{}  esac
  local -a offered=(${{=candidates}})
  [[ $PREFIX == -* ]] || offered=(${{offered:#-*}})
  compadd -a offered || _files
}}
if [[ ${{funcstack[1]}} == _shardsage ]]; then _shardsage; else compdef _shardsage shardsage; fi
)script";

}  // namespace

void add_completion_command(CLI::App& app) {
  auto* command = app.add_subcommand("completion", "Print a script that completes commands and options");
  command->footer(
      "Examples:\n"
      "  source <(shardsage completion bash)\n"
      "  shardsage completion zsh > ~/.zfunc/_shardsage");
  const auto shell = std::make_shared<std::string>();
  command->add_option("SHELL", *shell, "The shell to generate the script for")
      ->required()
      ->check(CLI::IsMember({"bash", "zsh"}));
  command->callback([shell, &app] {
    fmt::print(fmt::runtime(*shell == "bash" ? kBashScript : kZshScript), format_case_arms(app));
  });
}

}  // namespace shardsage
