-- Sequences are the bucket's, but for the seq of place, segments and replaced. Times are microseconds.
create table place (stream integer not null, seq integer not null, through integer not null);
insert into place values (0, 0, 0);

create table segments (last integer primary key, first integer not null, seq integer not null, bytes integer not null);
-- The segments that the last replacements have made needless, and that may not have been deleted yet.
create table replaced (seq integer not null unique);

-- Where runs can stand, and how many do.
create table stands (
  id integer primary key, machine text not null, state text not null, status text not null,
  asking integer not null, child integer not null, uncompensated integer not null, held integer not null, runs integer not null,
  entered integer not null, -- the sum of the times at which its live runs entered the state, in milliseconds
  unique (machine, state, status, asking, child, uncompensated, held)
);

create table runs (
  born integer primary key, -- the sequence of its first revision
  id text not null,
  started integer not null,
  stand integer not null,
  root text,                -- of a child
  thread text,
  expires integer,
  details blob not null,
  error text                -- in lower case
);
create unique index runs_by_id on runs (id);
create index runs_by_start on runs (started);
create index runs_by_stand on runs (stand, started);
create index runs_by_root on runs (root) where root is not null;
create index runs_by_thread on runs (thread, started) where thread is not null;
create index runs_by_expiry on runs (expires) where expires is not null;

-- The start of each input that is not empty, packed with those of the runs that were born next.
create table inputs (first integer primary key, packed blob not null);

-- At is the run's stand, so that a customer's failed runs are found and counted without a look at the others.
create table fields (name text, value text, at integer, started integer, born integer, primary key (name, value, at, started, born)) without rowid;

-- Each fork, by the id and the start of its original.
create table forks (original text, began integer, born integer, primary key (original, began, born)) without rowid;

-- The newest records of the runs that are likely to wait long, which the server would be slow to find.
create table records (born integer primary key, packed blob not null);

-- The small values, by hashes of their root's id and of their key.
create table parts (root integer, key integer, seq integer, primary key (root, key, seq)) without rowid;

create table uploads (root text, id text, life text, primary key (root, id, life)) without rowid;

-- What the runs that started in each quarter of an hour have used: by agent, and under the empty name in all.
create table totals (
  quarter integer, stand integer, agent text, runs integer not null, usage blob, primary key (quarter, stand, agent)
) without rowid;

-- What the runs that started in each day and month have used. With no field, the key is an hour of the day, or a day
-- of the month. With one, it is a value.
create table sums (
  period text, field text, machine text, key text,
  runs integer not null, failed integer not null, requests integer not null, input integer not null, output integer not null, cost real not null,
  primary key (period, field, machine, key)
) without rowid;
create index sums_by_cost on sums (period, field, machine, cost, input) where field != '';

-- How many live runs have each version of the catalog.
create table pins (machine text, catalog integer, runs integer not null, primary key (machine, catalog)) without rowid;

-- The trees that have been purged, and are yet to be erased.
create table marks (seq integer primary key, details blob not null);
