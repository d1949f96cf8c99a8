<?php

declare(strict_types=1);

namespace Sched;

/** The socket to `sched`, with one JSON object on each line. protocol.rs defines them. */
final class Channel
{
    /** @param resource $socket */
    public function __construct(private $socket)
    {
        // Another job may run for hours between two tasks.
        stream_set_timeout($socket, -1);
    }

    /** Null once `sched` has nothing more to ask, or has died. */
    public function receive(): ?object
    {
        $line = @fgets($this->socket);

        return $line === false ? null : json_decode($line);
    }

    /** @param array<string, mixed> $fields */
    public function send(string $say, array $fields = []): void
    {
        $line = json_encode(['say' => $say, 'pid' => getmypid()] + $fields, JSON_INVALID_UTF8_SUBSTITUTE);
        @fwrite($this->socket, "$line\n");
    }

    /** @param array<string, mixed> $fields */
    public function ask(string $say, array $fields = []): ?object
    {
        $this->send($say, $fields);

        return $this->receive();
    }
}
