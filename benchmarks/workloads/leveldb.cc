// Fills, reads, compacts and repairs a database, and prints a digest of what it holds.
//   leveldb FOLDER KEYS SEED

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>

#include "leveldb/db.h"
#include "leveldb/filter_policy.h"
#include "leveldb/write_batch.h"

static void check(const leveldb::Status &status) {
  if (!status.ok())
    std::exit(std::puts(status.ToString().c_str()));
}

int main(int, char **arguments) {
  unsigned long keys = std::atol(arguments[2]), state = std::atol(arguments[3]), digest = 0;
  auto key = [&] {
    return std::to_string(((state = state * 6364136223846793005 + 1) >> 33) % keys);
  };
  leveldb::Options options;
  options.create_if_missing = true;
  options.filter_policy = leveldb::NewBloomFilterPolicy(10);
  check(leveldb::DestroyDB(arguments[1], options));
  for (int round = 0; round < 2; ++round) {
    leveldb::DB *opened;
    check(leveldb::DB::Open(options, arguments[1], &opened));
    std::unique_ptr<leveldb::DB> db(opened);
    for (unsigned long count = 0; count < keys; ++count) {
      leveldb::WriteBatch batch;
      std::string name = key(), value;
      batch.Put(name, name + std::string(40, 'v'));
      check(db->Write({}, &batch));
      check(count % 7 ? leveldb::Status() : db->Delete({}, key()));
      digest = digest * 31 + db->Get({}, key(), &value).ok() + value.size();
    }
    db->CompactRange(nullptr, nullptr);
    std::unique_ptr<leveldb::Iterator> each(db->NewIterator({}));
    for (each->SeekToFirst(); each->Valid(); each->Next())
      digest = digest * 31 + each->key()[0] + each->value().size();
  }
  check(leveldb::RepairDB(arguments[1], options));
  std::printf("%lx\n", digest);
}
