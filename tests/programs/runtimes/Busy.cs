// Busy.dll MILLISECONDS: computes for that much processor time. With 0, it goes on for ever.
// Then it waits for the end of its input.
using System;
using System.Runtime.CompilerServices;

static class Busy
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Fibonacci(int n) => n < 2 ? n : Fibonacci(n - 1) + Fibonacci(n - 2);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Outer() => Fibonacci(27) + 1;

    static void Main(string[] arguments)
    {
        Console.WriteLine(Environment.ProcessId);
        var end = Environment.CpuUsage.UserTime + TimeSpan.FromMilliseconds(int.Parse(arguments[0]));
        while (arguments[0] == "0" || Environment.CpuUsage.UserTime < end)
            Outer();
        Console.Read();
    }
}
