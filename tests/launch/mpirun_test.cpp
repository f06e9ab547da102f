#include <shardsage/launch/process/hosts.h>
#include <shardsage/launch/process/job_output.h>
#include <shardsage/launch/process/slurm.h>

#include "support/expect.h"
#include "support/scratch.h"

namespace shardsage {
namespace {

using test::fails_with;
using Hosts = std::vector<Host>;

TEST(Hosts, DividesRanksInProportionToSlots) {
  EXPECT_EQ(assign_ranks_to_hosts({}), Hosts{});
  EXPECT_EQ(assign_ranks_to_hosts({.hosts = {"a", "b:3", "a"}}), (Hosts{{"a", 2}, {"b", 3}}));
  EXPECT_EQ(assign_ranks_to_hosts({.ranks = 7, .hosts = {"a", "b", "c"}}),
            (Hosts{{"a", 3}, {"b", 2}, {"c", 2}}));
  EXPECT_EQ(assign_ranks_to_hosts({.ranks = 4, .hosts = {"a:2", "b:6"}}), (Hosts{{"a", 1}, {"b", 3}}));
  EXPECT_EQ(assign_ranks_to_hosts({.ranks = 1, .hosts = {"a", "b"}}), (Hosts{{"a", 1}}));
}

TEST(Hosts, RejectsInvalidEntries) {
  for (const std::string entry : {"a;b", "-x", "", "a b"}) {
    EXPECT_THAT([&] { assign_ranks_to_hosts({.hosts = {entry}}); }, fails_with(entry, "not a host name"));
  }
  for (const std::string slots : {"0", "-1", "2x", "", "99999999999"}) {
    EXPECT_THAT([&] { assign_ranks_to_hosts({.hosts = {"a:" + slots}}); },
                fails_with('"' + slots + "\" slots"));
  }
}

TEST(Hosts, ParsesAHostfile) {
  const test::ScratchDirectory directory;
  const auto parse_hostfile = [&](std::string_view text) {
    write_text(directory / "hosts", text);
    return assign_ranks_to_hosts({.hostfile = directory / "hosts"});
  };
  EXPECT_EQ(parse_hostfile("# rack 1\na slots=2 max_slots=8\r\n\nb  # spare"), (Hosts{{"a", 2}, {"b", 1}}));
  EXPECT_THAT([&] { parse_hostfile("a\nb 4\n"); }, fails_with("hosts, line 2", "\"4\""));
  EXPECT_THAT([&] { parse_hostfile("# none\n"); }, fails_with("names no host"));
}

TEST(Slurm, ParsesTaskCounts) {
  const auto parse = [](const std::string& text) {
    return get_slurm_task_counts({{"SLURM_JOBID", "7"}, {"SLURM_TASKS_PER_NODE", text}});
  };
  EXPECT_EQ(parse("2(x3),16,1(x2)"), (std::vector{2, 2, 2, 16, 1, 1}));
  EXPECT_THAT([&] { parse("2,many"); }, fails_with("SLURM_TASKS_PER_NODE", "2,many"));
  EXPECT_THAT(get_slurm_task_counts({{"SLURM_TASKS_PER_NODE", "2"}}), testing::IsEmpty());
}

TEST(Slurm, DistributesRanksEvenlyWithinTheTaskCounts) {
  EXPECT_EQ(distribute_ranks(2, {64, 4}), (std::vector{1, 1}));
  EXPECT_EQ(distribute_ranks(2, {8, 8, 8}), (std::vector{1, 1, 0}));
  EXPECT_EQ(distribute_ranks(7, {1, 4, 2}), (std::vector{1, 4, 2}));
  EXPECT_EQ(distribute_ranks(6, {1, 8, 8}), (std::vector{1, 3, 2}));
  EXPECT_EQ(distribute_ranks(8, {3, 1}), (std::vector{6, 2}));
}

TEST(Variables, ForwardsSettingsButNoCredentialsOrHostSpecificValues) {
  const std::vector<std::string> expected = {
      "CUDA_MODULE_LOADING", "FI_PROVIDER",     "LD_LIBRARY_PATH",    "MKL_CBWR",
      "NCCL_SOCKET_IFNAME",  "OMP_WAIT_POLICY", "PYTORCH_ALLOC_CONF", "UCX_IB_PKEY"};
  Variables variables;
  for (const std::string& name : expected) variables[name] = "1";
  for (const char* name :
       {"CUDA_VISIBLE_DEVICES", "CUDA_MPS_PIPE_DIRECTORY", "NCCL_HOSTID", "TORCH_HUB_TOKEN", "FI_AUTH_KEY",
        "NCCL_PLUGIN_PASSWORD", "AWS_SECRET_ACCESS_KEY", "HOME", "TMPDIR"})
    variables[name] = "1";
  EXPECT_EQ(list_forwarded_names(variables), expected);
}

std::string make_notice(const std::string& text) {
  const std::string separator = std::string(74, '-') + "\n";
  return separator + text + separator;
}

TEST(JobOutput, ForwardsProgressWithoutBuffering) {
  JobOutput output;
  EXPECT_EQ(output.append("\r[==>  ] 40%"), "\r[==>  ] 40%");
  EXPECT_EQ(output.append("\n--- done ---\n"), "\n--- done ---\n");
  EXPECT_FALSE(output.reported_status());
}

TEST(JobOutput, PrintsOneErrorForAnyChunkSize) {
  const std::string cause = std::string(kFailurePrefix) + "75 shardsage: stopped\n";
  const std::string text = "step 7" + cause + cause + make_notice("prterun detected\n\nthings\n");
  for (size_t chunk_size = 1; chunk_size <= text.size(); ++chunk_size) {
    JobOutput output;
    std::string visible_text;
    for (size_t offset = 0; offset < text.size(); offset += chunk_size)
      visible_text += output.append(text.substr(offset, chunk_size));
    EXPECT_EQ(visible_text + output.flush(), "step 7\nshardsage: stopped\n") << chunk_size;
    EXPECT_EQ(output.reported_status(), 75);
  }
}

TEST(JobOutput, DropsTheWarningAboutTheSetpgidRace) {
  JobOutput output;
  EXPECT_EQ(output.append(
                "[a:7] plm:ssh: Warning: setpgid(9,9) failed in parent with errno=Permission denied(13)\n"),
            "");
  EXPECT_EQ(output.notices(), "");
}

TEST(JobOutput, DiagnosesAKilledRank) {
  JobOutput output;
  EXPECT_EQ(output.append("[b:17] readv failed\n" +
                          make_notice("prterun noticed that process rank 12 with PID 5 on node b exited on\n"
                                      "signal 9 (Killed).\n")),
            "");
  EXPECT_THAT(output.diagnose_failure().value().cause,
              testing::StartsWith("rank 12 on b was ended by signal 9"));
}

}  // namespace
}  // namespace shardsage
