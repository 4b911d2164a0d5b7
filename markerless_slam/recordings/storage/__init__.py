"""The files that bags are made of. Each gives one topic at a time, in bounded memory, and as far as it is readable."""
