<?php

declare(strict_types=1);

namespace Sched;

/** What this process and its commands have used. */
final class Usage
{
    private const SELF = 0;
    private const CHILDREN = 1;

    private int $earlierCpu;

    public function __construct()
    {
        $this->earlierCpu = self::cpuMicroseconds();
    }

    /** @return array{cpu_us: int, peak_memory_bytes: int} The peak cannot be reset, so it covers earlier tasks. */
    public function since(): array
    {
        $kibibytes = max(getrusage(self::SELF)['ru_maxrss'], getrusage(self::CHILDREN)['ru_maxrss']);

        return ['cpu_us' => self::cpuMicroseconds() - $this->earlierCpu, 'peak_memory_bytes' => $kibibytes * 1024];
    }

    private static function cpuMicroseconds(): int
    {
        $total = 0;
        foreach ([getrusage(self::SELF), getrusage(self::CHILDREN)] as $usage) {
            foreach (['ru_utime', 'ru_stime'] as $time) {
                $total += $usage["$time.tv_sec"] * 1_000_000 + $usage["$time.tv_usec"];
            }
        }

        return $total;
    }
}
