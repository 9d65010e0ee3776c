migrator_ts: 1740000000
__migrator:
  kind: version
  migration_number: 1
  commit_message: Rebuild for pytorch 2.6
libtorch:
- '2.6'
pytorch:
- '2.6'
